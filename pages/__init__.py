"""HTML pages, which load nothing from other hosts."""
