"""The run folder: the only code that knows file names and format versions."""
