"""Results as files that other tools read. No writer holds a large image in memory."""
