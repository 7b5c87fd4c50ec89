"""The sentences that tell the user what a session is doing, and what to do next."""

from jsl_napari.backend.training.thorough import STAGE as NETWORK_STAGE
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.jobs import NOTICE
from jsl_napari.project.session.pauses import Step
from jsl_napari.project.session.session import Session


def activity(session: Session) -> tuple[str, int, int] | None:
    """What the foremost job is doing, and how far it has come, if there is one."""
    if (job := session.job) is None:
        return None
    text, done, total = job.snapshot.stage, job.snapshot.done, job.snapshot.total
    step = text[:1].lower() + text[1:]
    if job is session.learner.jobs.job:
        text = f"Learning from your strokes: {step}"
    elif job is session.labels.jobs.job:
        text = f"Labelling: {step}"
        if (chunks := session.labels.progress)[1] > 1:
            text, (done, total) = "Labelling the part in view", chunks
        if session.picture is not None and session.picture.is_volume:
            text = "Labelling the whole volume" if chunks[1] < 2 else "Labelling block by block"
    elif job is session.labels.previewing.job:
        text = "Labelling the plane in view"
    stale = "The labels are out of date. " * session.stale
    if job is session.labels.jobs.job and session.labels.previewed:
        stale = "This plane has its first labels. "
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
    if learner.behind and project.proofreading:
        return "Your edits change no other object. Retrain, or your next stroke, learns from them."
    if learner.behind and not learner.can_learn:
        return "The labels are out of date. Paint at least two classes to train again."
    if learner.behind and not session.labels.provisional:
        return "The model has not learned your latest corrections. Press Retrain."
    if project is not session.library.own and project.state.marks and not len(project.history):
        return (
            "The model has just learned this sample from its strokes. Paint over a mistake, "
            "or add your own images."
        )
    return f"Paint over any mistake with the right class. {remark(session)}".strip()


def remark(session: Session) -> str:
    """What goes on in the background, or else what kind of model there is."""
    project = session.project
    thorough = project.models.is_thorough and not project.models.is_updated
    lacking = project.settings.features == "dinov2" and not (
        project.models.has_dinov2 or project.state.base
    )
    if lacking and session.dinov2.failed and not session.message_is_problem:
        return "DINOv2 could not be loaded. Retrain tries again."
    deep = session.entry is not None and session.entry.stack.has_depth
    if deep and project.learns_in_3d and not project.labels_in_3d:
        return "The model labels plane by plane, until it has learned from strokes in a volume."
    return meanwhile(session) or "Trained thoroughly. " * thorough + layout(project)


def meanwhile(session: Session) -> str:
    """What goes on without the user's waiting for it, and is going to change the labels."""
    project, step, download = session.project, session.pauses.step, session.dinov2.jobs.job
    if session.labels.provisional:
        return "These labels are the built-in model's, until DINOv2 has looked here."
    if download is not None and download.snapshot.total:
        done, total = download.snapshot.done, download.snapshot.total
        return f"Meanwhile DINOv2 is downloading: {done} of {total} MB."
    if session.pauses.due is Step.DINOV2 and not project.models.has_dinov2:
        return "Meanwhile a model with DINOv2 is learning, to take this one's place."
    if step is Step.THOROUGH:
        last = job.snapshot if (job := session.pauses.jobs.job) else None
        tenths = 10 * last.done // last.total if last and last.stage == NETWORK_STAGE else 0
        progress = f" ({tenths}0%)" * (0 < tenths < 10)
        return f"Meanwhile the model goes on learning{progress}. No need to wait."
    return ""


def layout(project: ProjectDocument) -> str:
    """Whether the project's own model takes its images for scenes or for micrographs."""
    if project.model is None or project.state.base is not None or project.model.volumetric:
        return ""
    return f"Taken for a {project.model.layout}: see Model > Layout."
