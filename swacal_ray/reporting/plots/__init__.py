"""The figures of a report. They use no global Matplotlib state, so any thread may draw them."""
