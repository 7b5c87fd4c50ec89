"""Writing results as files that other tools read. No writer holds a large image in memory.

A writer takes the result, the image that it is `like` in size, axes and scale, and a `Legend`. To
add an export, write one here, declare it in `batch.options.KINDS`, and call it from
`batch.writing`. The flag, the API and the window's dialog follow from that.
"""
