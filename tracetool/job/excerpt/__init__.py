"""The lines that a report quotes for a failure, and how far its run had got."""
