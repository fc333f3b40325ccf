"""The course for thin, bent and many-armed posteriors: a flow and whole sweeps in C."""
