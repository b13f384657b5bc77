//! A page as compact Markdown.

use std::ops::Range;

use fieldmill_core::Failure;

use super::grid::lay_out;
use super::page::{Node, Page, is_block};
use super::price::{is_price, price_text};
use super::roles::{image_in, is_hidden, link_in};

/// The items of a longer list are not numbered, because finding an item's number takes a walk along its list.
const MAX_NUMBERED_BYTES: usize = 50_000;

#[derive(Clone, Copy)]
pub struct Style {
    /// The longest link address that is written, in bytes. A longer link keeps only its text.
    pub longest_link: usize,
    pub has_images: bool,
}

impl Style {
    pub fn new(has_links: bool, has_images: bool) -> Self {
        Self { longest_link: if has_links { usize::MAX } else { 0 }, has_images }
    }
}

struct Writer {
    style: Style,
    out: String,
    /// This is above zero inside a heading, a link, a list item's start or a table's cell, where a block may not start
    /// a new line.
    inline_depth: u32,
    /// Where the marker of the latest list item ends.
    marker_end: usize,
    is_in_older_mail: bool,
}

/// Converts a whole HTML mail to Markdown. Long link addresses are dropped, since in mail they only track the reader.
pub(crate) fn whole_page_markdown(html: &str) -> Result<String, Failure> {
    let page = Page::parse(html, None)?;
    Ok(markdown(&[page.root()], Style { longest_link: 200, has_images: false }))
}

pub fn markdown(scopes: &[Node<'_>], style: Style) -> String {
    let mut writer = Writer { style, out: String::new(), inline_depth: 0, marker_end: 0, is_in_older_mail: false };
    for scope in scopes {
        writer.separate("\n\n");
        writer.element(*scope);
    }
    writer.out.trim().to_owned()
}

impl Writer {
    fn separate(&mut self, separator: &str) {
        if self.inline_depth > 0 {
            return self.text(" ");
        }
        // The marker of a list item stays on the line of its first block.
        if self.out.is_empty() || self.out.len() == self.marker_end {
            return;
        }
        self.out.truncate(self.out.trim_end_matches(' ').len());
        while !self.out.ends_with(separator) {
            self.out.push('\n');
        }
    }

    fn text(&mut self, text: &str) {
        for c in text.chars().map(|c| if c == '\n' { ' ' } else { c }) {
            if c != ' ' || !self.out.ends_with([' ', '\n']) {
                self.out.push(c);
            }
        }
    }

    fn inline(&mut self, before: &str, node: Node<'_>, after: &str) {
        let start = self.out.len();
        self.out.push_str(before);
        self.inline_depth += 1;
        self.children(node);
        self.inline_depth -= 1;
        if self.out[start + before.len()..].trim().is_empty() && !before.starts_with('|') {
            self.out.truncate(start);
        } else {
            self.out.push_str(after);
        }
    }

    fn children(&mut self, node: Node<'_>) {
        self.content(node.text_range(), node.children(), &node.page.text);
    }

    /// Writes the elements, and the text of `range` that stands between them.
    fn content<'a>(&mut self, range: Range<usize>, mut children: impl Iterator<Item = Node<'a>>, text: &str) {
        let mut at = range.start;
        while let Some(child) = children.next() {
            self.text(&text[at..child.text_range().start]);
            // Outlook puts the older message after a header of this name, and no element around the two.
            if !self.is_in_older_mail && child.attr("id").is_some_and(|id| id.ends_with("divRplyFwdMsg")) {
                let older: Vec<Node<'_>> = [child].into_iter().chain(children).collect();
                self.is_in_older_mail = true;
                self.quote(|writer| writer.content(child.text_range().start..range.end, older.into_iter(), text));
                self.is_in_older_mail = false;
                return;
            }
            at = child.text_range().end;
            let is_navigation = child.is("nav") || child.attr("role") == Some("navigation");
            let holds_subject = || child.text_range().len() * 2 > text.len() || child.find("h1").next().is_some();
            if !is_navigation || holds_subject() {
                self.element(child);
            }
        }
        self.text(&text[at..range.end]);
    }

    /// Starts each line of what `write` adds with `>`.
    fn quote(&mut self, write: impl FnOnce(&mut Self)) {
        self.separate("\n\n");
        let before = std::mem::take(&mut self.out);
        self.marker_end = 0;
        write(self);
        let quoted = std::mem::replace(&mut self.out, before);
        self.marker_end = 0;
        for line in quoted.trim().lines() {
            self.out.extend([if line.is_empty() { ">" } else { "> " }, line]);
            self.separate("\n");
        }
        self.separate("\n\n");
    }

    fn element(&mut self, node: Node<'_>) {
        let link = |address: Option<&str>| address.and_then(|link| node.page.resolve(link));
        match node.name() {
            "title" if node.page.root().find("h1").any(|heading| heading.text() == node.text()) => {}
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") if self.inline_depth == 0 => {
                self.separate("\n\n");
                self.inline(&("#".repeat(usize::from(name.as_bytes()[1] - b'0')) + " "), node, "");
                self.separate("\n\n");
            }
            "a" => match link(link_in(node)) {
                Some(link)
                    if link.len() <= self.style.longest_link
                        || (link.starts_with("mailto:") && !link.ends_with(node.text())) =>
                {
                    self.inline("[", node, &format!("]({link})"))
                }
                _ => self.children(node),
            },
            "img" => match (link(image_in(node)).filter(|_| self.style.has_images), node.attr("alt")) {
                (Some(link), alt) => self.text(&format!("![{}]({link})", alt.unwrap_or_default())),
                // A tick or a badge may be all that a cell says.
                (None, Some(alt))
                    if node
                        .lineage()
                        .take(3)
                        .any(|cell| matches!(cell.name(), "td" | "dd") && cell.text().is_empty()) =>
                {
                    self.text(&format!(" {alt} "))
                }
                (None, _) => self.text(" "),
            },
            // An old price must not look like the present one.
            name if node.is_strike_tag()
                || (!is_block(name) && node.attr("style").is_some_and(|style| style.contains("line-through"))) =>
            {
                self.inline("~~", node, "~~")
            }
            _ if is_quote(node) => self.quote(|writer| writer.children(node)),
            "pre" if self.inline_depth == 0 => {
                self.separate("\n\n");
                self.out.extend(["```\n", node.text(), "\n```\n\n"]);
            }
            "li" if self.inline_depth == 0 && !node.text().is_empty() => {
                self.separate("\n");
                self.item(node);
                self.separate("\n");
            }
            "table"
                if self.inline_depth == 0
                    && node.all().any(|cell| cell.attr("rowspan").is_some())
                    && node.find("tr").all(is_plain_row) =>
            {
                self.separate("\n\n");
                for caption in node.children().filter(|part| part.is("caption")) {
                    self.element(caption);
                }
                let rows = node.children().flat_map(Node::children).filter(|row| row.is("tr"));
                for (_, cells) in lay_out(rows) {
                    self.row(&cells);
                }
                self.separate("\n\n");
            }
            "tr" if self.inline_depth == 0 && node.children().nth(1).is_some() && is_plain_row(node) => {
                for (_, cells) in lay_out([node].into_iter()) {
                    self.row(&cells);
                }
            }
            "input" if matches!(node.attr("type"), Some("checkbox" | "radio")) => {
                self.text(if node.attr("checked").is_some() { " [x] " } else { " [ ] " })
            }
            "option" if node.attr("selected").is_some() => {
                self.separate("\n");
                self.inline("[x] ", node, "");
            }
            "input" if !matches!(node.attr("type"), Some("hidden" | "password" | "submit")) => {
                self.text(&format!(" {} ", node.attr("value").unwrap_or_default()))
            }
            _ if node.text_range().len() < 24
                && node.children().next().is_some()
                && price_text(node) != node.text()
                && is_price(node) =>
            {
                self.text(&format!(" {} ", price_text(node)))
            }
            "sup" => self.inline(if self.out.ends_with('^') { "" } else { "^" }, node, " "),
            name if is_block(name) => {
                let is_paragraph = matches!(name, "p" | "table" | "ul" | "ol" | "dl" | "section" | "article" | "title");
                let separator =
                    if is_paragraph || (name == "div" && node.text_range().len() > 200) { "\n\n" } else { "\n" };
                self.separate(separator);
                self.children(node);
                self.separate(separator);
            }
            // Styles set such neighbours apart; run together, "2" and "19.99" would be another number.
            _ => {
                let is_digit = |c: char| c.is_ascii_digit();
                let runs_together = self.out.ends_with(is_digit)
                    && node.text().starts_with(is_digit)
                    && (!node.naming().is_empty() || is_hidden(node));
                self.text(if runs_together { " " } else { "" });
                self.children(node);
            }
        }
    }

    fn item(&mut self, item: Node<'_>) {
        let start = self.out.len();
        // An item that opens its parent item shares that one's marker.
        if start == 0 || start != self.marker_end {
            let list = item.parent().filter(|list| list.is("ol") && list.text_range().len() < MAX_NUMBERED_BYTES);
            let first = list.map(|list| list.attr("start").and_then(|start| start.parse().ok()).unwrap_or(1i32));
            let before = list.into_iter().flat_map(Node::children).take_while(|other| other.index < item.index).count();
            self.out.push_str(&first.map_or("- ".into(), |first| format!("{}. ", i64::from(first) + before as i64)));
            self.marker_end = self.out.len();
        }
        self.children(item);
        if self.out.len() == self.marker_end {
            self.out.truncate(start);
            self.marker_end = 0;
        }
    }

    /// Writes a table row. A cell that spans several columns is written in the first.
    fn row(&mut self, cells: &[Option<Node<'_>>]) {
        self.separate("\n");
        for spanned in cells.chunk_by(|one, next| one.map(|cell| cell.index) == next.map(|cell| cell.index)) {
            match spanned[0] {
                Some(cell) => self.inline("| ", cell, ""),
                None => self.out.push('|'),
            }
            self.text(" ");
            self.out.push_str(&"| ".repeat(spanned.len() - 1));
        }
        self.out.push_str("|\n");
        if cells.iter().flatten().all(|cell| cell.is("th")) {
            self.out.extend(["|-".repeat(cells.len()), "|\n".into()]);
        }
    }
}

fn is_quote(node: Node<'_>) -> bool {
    node.is("blockquote") || (node.is("div") && node.attr("class").is_some_and(|class| class.contains("yahoo_quoted")))
}

/// Returns false for a row of a table that only lays the page out.
fn is_plain_row(row: Node<'_>) -> bool {
    row.text_range().len() < 3000 && row.find("table").next().is_none()
}
