"""Paths, URLs and uploads become documents: resolve, extract, screen."""
