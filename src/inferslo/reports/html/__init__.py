"""Pages that stand alone: one file each, with no request to anywhere."""

from inferslo.reports.html.pages import render_article, render_html, render_page

__all__ = ["render_article", "render_html", "render_page"]
