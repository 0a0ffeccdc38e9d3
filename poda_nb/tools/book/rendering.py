"""How the site shows a chapter's outputs. _config.yml names this class as MyST-NB's renderer."""

from docutils import nodes
from myst_nb.core.render import MimeData, NbElementRenderer


class BookRenderer(NbElementRenderer):
    def render_image(self, data: MimeData) -> list[nodes.Element]:
        """MyST-NB takes one alt text from the cell, and a cell may draw several figures."""
        images = super().render_image(data)
        if alt := data.output_metadata.get(data.mime_type, {}).get("alt"):
            images[0]["alt"] = alt
        return images
