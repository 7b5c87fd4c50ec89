"""The sentence that tells a user what to do next."""

from jsl_napari.project.session import Session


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
    return "To correct a mistake, choose the right class, and paint over it."
