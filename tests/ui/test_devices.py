"""The window says where the pretrained networks run."""

from jsl_napari.backend.core import devices


def test_the_model_menu_names_the_device_of_each_loaded_network(user, monkeypatch):
    def said():
        (menu := user.dock.training.model.menu()).aboutToShow.emit()
        return [action.text() for action in menu.actions() if "runs on" in action.text()]

    monkeypatch.setattr(devices, "_sentences", {})
    assert said() == []
    devices.note_device("SAM", "the CPU")
    devices.note_device("DINOv2", "the GPU (CUDA)")
    assert said() == ["DINOv2 runs on the GPU (CUDA)", "SAM runs on the CPU"]
