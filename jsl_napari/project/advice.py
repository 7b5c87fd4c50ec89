"""The sentences that tell a user what is going on, and what to do next."""

from jsl_napari.project.compiling import NOTICE
from jsl_napari.project.project import Project
from jsl_napari.project.session import Session


def activity(session: Session) -> tuple[str, int, int] | None:
    """What the foremost job is doing, and how far it has come, if there is one."""
    if (job := session.job) is None:
        return None
    text, done, total = job.snapshot.stage, job.snapshot.done, job.snapshot.total
    step = text[:1].lower() + text[1:]
    if job is session.learner.lane.job:
        text = f"Learning from your strokes: {step}"
    elif job is session.labels.lane.job:
        text = f"Labelling: {step}"
        if (tiles := session.labels.progress)[1] > 1:
            text, (done, total) = "Labelling the part in view", tiles
    stale = "The labels are out of date. " * session.stale
    return f"{stale}{text}… {NOTICE * job.compiling}".strip(), done, total


def warning(session: Session) -> str:
    """What to say if the labels on show are up to date, but of an unfamiliar image."""
    coverage = session.labels.coverage
    if coverage is None or session.stale or not coverage.unfamiliar:
        return ""
    return "This image is unlike the training, so its labels may be wrong. Paint each class on it."


def advice(session: Session) -> str:
    """What the user might do next, or what is stale."""
    project, learner, picture = session.project, session.learner, session.picture
    if picture is None:
        return "Choose an image from the list." if project.entries else "Add an image to begin."
    if picture.entry.missing:
        return f"{picture.entry.name} is missing. Its strokes are safe: press Find it."
    if project.model is None:
        if learner.can_learn:
            return "Press Train to label the whole image."
        unpainted = [c for c in project.classes if c.paint not in project.state.painted]
        if unpainted and project.state.painted:
            return f"Now choose {unpainted[0].title}, and paint over some of that too."
        return "Choose a class, and paint a stroke over some of it. Background is a class too."
    if session.labels.outdated:
        return "The labels are out of date." * (session.result is not None)
    if learner.behind and not learner.can_learn:
        return "The labels are out of date. Paint at least two classes to train again."
    if learner.behind:
        return "The model has not learned your latest corrections. Press Retrain."
    return f"Paint over any mistake with the right class. {layout(project)}".strip()


def layout(project: Project) -> str:
    """Whether the project's own model takes its images for scenes or for micrographs."""
    if project.model is None or project.state.base is not None:
        return ""
    return f"Taken for a {project.model.layout}: see Model > Layout."
