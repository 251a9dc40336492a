"""C++ names: reading, shortening, demangling, and finding them in binaries."""

# A file is loaded at the start of a page, so an address keeps its place in one.
PAGE = 4096
