"""OCR: find the lines of a page, turn them upright, read them, put them in order, and write them out."""
