"""What a report says, in blocks that HTML, Markdown and the terminal each draw in their own way."""
