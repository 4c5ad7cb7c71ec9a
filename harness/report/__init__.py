"""One result model, and its renderers: HTML, Markdown, JSON and JUnit."""
