"""A report, read as a browser would parse it."""

from html.parser import HTMLParser

from jobs import Job


class Page(HTMLParser):
    def __init__(self, *folders, output):
        super().__init__()
        Job(["stint", "report", *folders, "-o", output]).expect(0)
        self.tags, self.texts = [], []
        self.feed(output.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def curves(self, title):
        """By the run's name."""
        found, chart = {}, None
        for tag, attributes in self.tags:
            chart = attributes["aria-label"] if tag == "svg" else chart
            if tag == "polyline" and chart == title:
                pairs = (pair.split(",") for pair in attributes["data-values"].split())
                found[attributes["data-name"]] = [(int(x), float(y)) for x, y in pairs]
        return found

    def launches(self):
        return [a["data-tip"] for tag, a in self.tags if tag == "g" and "data-tip" in a]
