"""Present results as tables, charts and text, for the terminal, HTML, Markdown and LaTeX."""
