//! CSS selectors, matched on a copy of the page that is made only if there are any.

use std::collections::HashMap;
use std::time::Instant;

use dom_query::{Document, Matcher, NodeRef};
use fieldmill_core::Failure;

use super::page::{Node, Page};
use super::parser::check_time;
use crate::error::damaged;

/// Returns an error if `selector` is not valid CSS.
pub fn check_selector(selector: &str) -> Result<(), String> {
    compile(selector).map(drop)
}

fn compile(selector: &str) -> Result<Matcher, String> {
    // The parser recurses into parentheses.
    let is_shallow = selector.matches('(').count() <= 32;
    is_shallow
        .then(|| Matcher::new(selector).ok())
        .flatten()
        .ok_or_else(|| format!("{selector:?} is not a CSS selector"))
}

impl Page {
    /// Finds the elements that [`Node::select`] then gives for each of `selectors`.
    pub fn match_selectors(&mut self, selectors: &[&str]) -> Result<(), Failure> {
        self.matches = matches(self.root(), selectors, Instant::now())?;
        Ok(())
    }
}

/// The indexes of each selector's matches, in document order.
fn matches(root: Node<'_>, selectors: &[&str], started: Instant) -> Result<HashMap<String, Vec<usize>>, Failure> {
    if selectors.is_empty() {
        return Ok(HashMap::new());
    }
    let document = Document::default();
    let mut copies = vec![document.root()];
    copy_children(root, &mut copies);
    let find = |selector: &&str| {
        let matcher = compile(selector).map_err(damaged)?;
        let mut caches = Default::default();
        let mut found = Vec::new();
        for (index, copy) in copies.iter().enumerate().skip(1) {
            check_time(started)?;
            if matcher.match_element_with_caches(copy, &mut caches) {
                found.push(index);
            }
        }
        Ok(((*selector).to_owned(), found))
    };
    selectors.iter().map(find).collect()
}

/// Copies the children of `node`. Each copy has its original's index in `copies`.
fn copy_children(node: Node<'_>, copies: &mut Vec<NodeRef<'_>>) {
    let parent = copies[node.index];
    let mut at = node.text_range().start;
    let copy_text = |start: usize, end: usize| {
        let text = node.page.text[start..end].trim_matches('\n');
        (!text.is_empty()).then(|| parent.append_child(&parent.tree.new_text(text)));
    };
    for child in node.children() {
        copy_text(at, child.text_range().start);
        at = child.text_range().end;
        let copy = parent.tree.new_element(child.name());
        // Setting an attribute scans those before it, so their number is capped. No real element has this many.
        for (name, value) in child.attrs().take(256).filter(|(name, _)| !copy.has_attr(name)) {
            copy.set_attr(name, value);
        }
        parent.append_child(&copy);
        copies.push(copy);
        copy_children(child, copies);
    }
    copy_text(at, node.text_range().end);
}
