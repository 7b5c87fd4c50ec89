"""The inspector: a tab for each stage of a result, all linked by one selection.

`project.inspection` computes what the tabs show, without Qt. To add a view, write its function
there, subclass `tab.Tab` to show it, and add one line to `inspector.Inspector`. The stages'
layers outlast it, and are in `canvas.stage_layers`.
"""
