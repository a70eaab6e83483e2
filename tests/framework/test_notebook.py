from html.parser import HTMLParser

from support import Builder

NAME = '<img src=x onerror="alert(1)">&amp;$x$'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_descs_show_as_tables_in_which_names_stay_text():
    net = Builder()
    program = net.program(net.op(NAME, {NAME: net.input(NAME, [-1, 3])}, **{NAME: "<b>"}))
    block = program.origin_program.blocks[0]
    for shown in (program, program.origin_program, block, block.ops[1]):
        page = Page(shown._repr_html_())
        assert page.tags <= {"table", "thead", "tbody", "tr", "th", "td", "code", "br", "details", "summary"}
        assert {NAME, f"{NAME}: {NAME}", f"{NAME}='<b>'"} <= set(page.texts)
    assert "float32[-1, 3]" in Page(program._repr_html_()).texts
