"""The tab that follows training as it runs, and reports on the model afterwards."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QLabel, QRadioButton, QStackedWidget

from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.report import Report
from jsl_napari.backend.training.checkpoints import Checkpoint
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.inspection.figures import BLUE, ORANGE, Page
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.subject import Selection, shown_legend
from jsl_napari.project.inspection.training_view import (
    checkpoint_page,
    confusion_table,
    cooccurrence_table,
    scored,
    summary,
)
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS, Role
from jsl_napari.ui.controls import above, beside, button, chooser, list_classes, paragraph
from jsl_napari.ui.inspector.charts import ClassTable, Curve, Plot
from jsl_napari.ui.inspector.figure_widgets import PageView
from jsl_napari.ui.inspector.tab import Tab

_NO_REPORT = "Not checked yet: this model was adapted from another, or saved without a report."


class TrainingTab(Tab):
    """While training runs, its maps and curves. Then the model's curves, or its tables."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection)
        self._source: Checkpoint | TrainedModel | None = None
        self.text = paragraph()
        self.classes = chooser("The class whose maps are shown")
        self.stop = button("Stop", "End training, and keep the rounds so far", self.session.stop)
        self.show_curves, self.show_tables = QRadioButton("Curves"), QRadioButton("Tables")
        self.maps = PageView()
        self.loss = Plot("Loss", "")
        self.auc = Plot("AUC", "")
        self.log_z = Plot("log Z", "The log partition function, by iteration of the joint model")
        self.new = Plot("New configurations", "What each iteration added. At none, it has ended")
        self.confusion, self.cooccurrence = ClassTable(), ClassTable()
        self._titles = QLabel(), QLabel()
        self._curves = above(
            (self.maps, 1),
            (beside((self.loss, 4), (self.auc, 4), (self.log_z, 4), (self.new, 5)), 1),
        )
        self._tables = beside(*map(above, self._titles, (self.confusion, self.cooccurrence)))
        self._stack = QStackedWidget()
        for page in (self._curves, self._tables):
            self._stack.addWidget(page)
        self.corner = beside((self.classes, 1), self.stop, self.show_curves, self.show_tables)
        self.column.addWidget(self.text)
        self.column.addWidget(self._stack, 1)
        self.show_tables.setChecked(True)
        for widget in (self.classes, self.stop):
            widget.hide()
        self.show_tables.toggled.connect(lambda _: self.invalidate())
        self.classes.activated.connect(lambda _: self.invalidate())
        self.listen(self.session.classes_changed, self.invalidate)
        self.listen(controller.ticked, self._follow)
        self.listen(self.session.cut_changed, self._follow_plane)

    def roles(self) -> list[Role]:
        return [LABELS]

    def lacking(self) -> str:
        if self.session.checkpoint or self.session.project.model:
            return ""
        if self.session.is_training:
            return "Training has begun. Its first round will show here."
        return "Press Train, and watch the model learn here."

    def refresh(self) -> None:
        source, live = self._source, isinstance(self._source, Checkpoint)
        if source is None:
            return
        legend = shown_legend(self.session.project.classes, source.class_ids)
        for widget in (self.classes, self.stop, self.maps):
            widget.setVisible(live)
        for widget in (self.show_curves, self.show_tables):
            widget.setVisible(not live and source.report is not None)
        tables = not live and (source.report is None or self.show_tables.isChecked())
        self._stack.setCurrentWidget(self._tables if tables else self._curves)
        self.text.setText(_NO_REPORT if source.report is None else summary(source.report, legend))
        if source.report is not None:
            self._plot(source.report, legend)
        if isinstance(source, Checkpoint):
            list_classes(self.classes, legend)
            which = self.session.training_index, legend, self.classes.currentIndex()
            self.fetch(partial(checkpoint_page, source, *which, self._section), self._show)
        else:
            self._tabulate(source, legend)

    @property
    def _section(self) -> Section:
        """What is in view of the whole image, which may not have a result yet."""
        picture, view = self.session.picture, self.session.view
        grid = Grid(picture.shape, picture.aspect) if picture else Grid((1, 1))
        return Section(grid, view.axis).through(view.box.start)

    def _follow_plane(self) -> None:
        if isinstance(self._source, Checkpoint):
            self.invalidate()

    def _follow(self) -> None:
        if (source := self.session.checkpoint or self.session.project.model) is not self._source:
            self._source = source
            self.invalidate()

    def _show(self, page: Page) -> None:
        self.maps.set_page(page)
        self.text.setText(f"{self.text.text()} {page.caption}")

    def _plot(self, report: Report, legend: Legend) -> None:
        auc = np.where(report.checked, report.auc, np.nan)
        self.loss.set_curves([Curve(report.loss, ORANGE)])
        curves = [values if np.isfinite(values).any() else values[:0] for values in auc.T]
        self.auc.set_curves(list(map(Curve, curves, legend.colours)))
        self.loss.set_title(
            "Held-out loss" if any(report.checked) else "Training loss",
            f"The logistic loss after each round, on {scored(report)}",
        )
        self.auc.set_title(
            "AUC" if np.isfinite(auc).any() else "No AUC yet",
            f"Each checked class's area under the ROC curve by round, on {scored(report)}",
        )
        self.log_z.set_curves([Curve(report.log_z, BLUE)])
        self.new.set_curves([Curve(report.new, BLUE)])

    def _tabulate(self, model: TrainedModel, legend: Legend) -> None:
        report = model.report
        tables = (
            confusion_table(report, legend) if report and any(report.checked) else None,
            cooccurrence_table(model.joint.weights.cooccurrence, legend),
        )
        for table, title, view in zip(
            tables, self._titles, (self.confusion, self.cooccurrence), strict=True
        ):
            view.parentWidget().setVisible(table is not None)
            if table is not None:
                title.setText(table.title)
                view.set_table(table)
