"""Importing this loads every kernel, so that no process that is forked later has to."""

from needrate.common.kernels import warm

warm()
