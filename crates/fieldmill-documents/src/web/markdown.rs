//! A page as compact Markdown.

use super::guess::{address_in, is_frame, price_text};
use super::page::{Node, is_block};
use super::vocabulary::Meaning;

#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    pub has_links: bool,
    pub has_images: bool,
    /// Footers and sidebars. Navigation is always left out.
    pub has_frame: bool,
}

struct Writer {
    style: Style,
    out: String,
    /// Inside a heading, a link, a list item's start or a table's cell, where a block may not start a new line.
    inline_depth: u32,
}

pub(super) fn markdown(scopes: &[Node<'_>], style: Style) -> String {
    let mut writer = Writer { style, out: String::new(), inline_depth: 0 };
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
        if self.out.is_empty() || self.out.ends_with("\n- ") || self.out == "- " {
            return;
        }
        self.out.truncate(self.out.trim_end_matches(' ').len());
        while !self.out.ends_with(separator) {
            self.out.push('\n');
        }
    }

    fn text(&mut self, text: &str) {
        for c in text.chars().map(|c| if c == '\n' { ' ' } else { c }) {
            self.out.extend((c != ' ' || !self.out.ends_with([' ', '\n'])).then_some(c));
        }
    }

    fn inline(&mut self, before: &str, node: Node<'_>, after: &str) {
        let start = self.out.len();
        self.out.push_str(before);
        self.inline_depth += 1;
        self.children(node);
        self.inline_depth -= 1;
        match self.out[start + before.len()..].trim().is_empty() && !before.starts_with('|') {
            true => self.out.truncate(start),
            false => self.out.push_str(after),
        }
    }

    fn children(&mut self, node: Node<'_>) {
        let (text, mut at) = (&node.page.text, node.text_range().start);
        for child in node.children() {
            self.text(&text[at..child.text_range().start]);
            at = child.text_range().end;
            let is_navigation = child.is("nav") || child.attr("role") == Some("navigation");
            let holds_subject = || child.text_range().len() * 2 > text.len() || child.find("h1").next().is_some();
            if child.is("head") || !(is_navigation || (!self.style.has_frame && is_frame(child))) || holds_subject() {
                self.element(child);
            }
        }
        self.text(&text[at..node.text_range().end]);
    }

    fn element(&mut self, node: Node<'_>) {
        let link = |meaning| address_in(node, meaning).and_then(|link| node.page.resolve(link));
        match node.name() {
            "title" if node.page.root().find("h1").any(|heading| heading.text() == node.text()) => {}
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") if self.inline_depth == 0 => {
                self.separate("\n\n");
                self.inline(&("#".repeat(usize::from(name.as_bytes()[1] - b'0')) + " "), node, "");
                self.separate("\n\n");
            }
            "a" => match link(Meaning::Url) {
                Some(link) if self.style.has_links || (link.starts_with("mailto:") && !link.ends_with(node.text())) => {
                    self.inline("[", node, &format!("]({link})"))
                }
                _ => self.children(node),
            },
            "img" => match (link(Meaning::Image).filter(|_| self.style.has_images), node.attr("alt")) {
                (Some(link), alt) => self.text(&format!("![{}]({link})", alt.unwrap_or_default())),
                (None, _) => self.text(" "),
            },
            // An old price must not look like the present one.
            "del" | "s" | "strike" => self.inline("~~", node, "~~"),
            "pre" if self.inline_depth == 0 => {
                self.separate("\n\n");
                self.out.extend(["```\n", node.text(), "\n```\n\n"]);
            }
            "li" if self.inline_depth == 0 && !node.text().is_empty() => {
                self.separate("\n");
                self.text(if self.out.ends_with("- ") { "" } else { "- " });
                self.children(node);
                self.out.truncate(self.out.strip_suffix("- ").unwrap_or(&self.out).len());
                self.separate("\n");
            }
            "tr" if self.inline_depth == 0 && is_data_row(node) => self.row(node),
            "input" if !matches!(node.attr("type"), Some("hidden" | "password" | "checkbox" | "radio" | "submit")) => {
                self.text(&format!(" {} ", node.attr("value").unwrap_or_default()))
            }
            _ if node.text_range().len() < 24
                && node.children().next().is_some()
                && price_text(node) != node.text() =>
            {
                self.text(&format!(" {} ", price_text(node)))
            }
            "sup" => self.inline("^", node, " "),
            name if is_block(name) => {
                let is_paragraph =
                    matches!(name, "p" | "table" | "ul" | "ol" | "dl" | "section" | "article" | "blockquote" | "title");
                let separator =
                    if is_paragraph || (name == "div" && node.text_range().len() > 200) { "\n\n" } else { "\n" };
                self.separate(separator);
                self.children(node);
                self.separate(separator);
            }
            // Styles set such neighbours apart; run together, "2" and "19.99" would be another number.
            _ => {
                let is_digit = |c: char| c.is_ascii_digit();
                let runs_together =
                    self.out.ends_with(is_digit) && node.text().starts_with(is_digit) && !node.naming().is_empty();
                self.text(if runs_together { " " } else { "" });
                self.children(node);
            }
        }
    }

    fn row(&mut self, row: Node<'_>) {
        self.separate("\n");
        for cell in row.children() {
            self.inline("| ", cell, "");
            self.text(" ");
            let extra = cell.attr("colspan").and_then(|span| span.parse::<usize>().ok()).unwrap_or(1).clamp(1, 50) - 1;
            self.out.push_str(&"| ".repeat(extra));
        }
        self.out.push_str("|\n");
        if row.children().all(|cell| cell.is("th")) {
            self.out.extend(["|-".repeat(row.children().count()), "|\n".into()]);
        }
    }
}

/// False where a table only lays the page out.
fn is_data_row(row: Node<'_>) -> bool {
    row.children().nth(1).is_some() && row.text_range().len() < 3000 && row.find("table").next().is_none()
}
