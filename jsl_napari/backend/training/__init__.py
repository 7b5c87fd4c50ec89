"""From labelled images to a model, and from a model to an adapted one."""
