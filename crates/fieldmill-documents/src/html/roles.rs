//! What an element is for, as far as its tag and attributes say.

use super::page::Node;

/// Whether a text holds any of some words, which are given with spaces between.
#[macro_export]
macro_rules! has_any {
    ($text:expr, $words:expr) => {{
        static WORDS: std::sync::LazyLock<aho_corasick::AhoCorasick> = std::sync::LazyLock::new(|| {
            aho_corasick::AhoCorasick::new($words.split_ascii_whitespace()).expect("the words are few")
        });
        WORDS.is_match($text)
    }};
}

pub fn is_hidden(node: Node<'_>) -> bool {
    node.attr("hidden").is_some()
        || node.attr("style").is_some_and(|style| style.replace(' ', "").contains("display:none"))
}

pub fn is_frame(node: Node<'_>) -> bool {
    matches!(node.name(), "nav" | "footer" | "aside" | "head")
        || matches!(node.attr("role"), Some("navigation" | "contentinfo" | "menu"))
}

/// The address of an image, from an element or the first image inside it.
pub fn image_in(node: Node<'_>) -> Option<&str> {
    // A lazy image's `src` is a placeholder.
    let sources = node.find("img").flat_map(|image| ["data-src", "data-original", "src"].map(|name| image.attr(name)));
    sources.flatten().find(|source| !source.is_empty() && !source.starts_with("data:"))
}

/// The address of the first link in an element, or of the link around it.
pub fn link_in(node: Node<'_>) -> Option<&str> {
    let links = node.find("a").chain(node.lineage().filter(|above| above.is("a")));
    links.filter_map(|link| link.attr("href")).find(|href| !href.starts_with('#') && !href.starts_with("javascript:"))
}
