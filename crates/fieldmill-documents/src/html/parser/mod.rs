//! Parsing HTML as a browser does, within limits: html5gum's tokenizer feeding html5ever's tree builder.

mod attributes;
mod tokens;
mod tree;

use std::time::{Duration, Instant};

pub(super) use attributes::{AttributeSet, Attributes};
use fieldmill_core::Failure;
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts};
pub(super) use tree::{Content, Tree};

use crate::error::too_large;

/// Browsers stop nesting here too. The tree builder's time grows with the square of the depth.
const MAX_DEPTH: usize = 512;
const MAX_NODES: usize = 2_000_000;
const MAX_BYTES: usize = 32 * 1024 * 1024;
const USUAL_NODE_BYTES: usize = 40;
const TIME_LIMIT: Duration = Duration::from_secs(20);

pub(super) fn parse(html: &str, started: Instant) -> Result<(Tree, Attributes), Failure> {
    if html.len() > MAX_BYTES {
        return Err(too_large(format_args!("a page may take {MAX_BYTES} bytes")));
    }
    // With scripting on, the tree builder takes what is in `noscript` for text.
    let options = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let builder = TreeBuilder::new(tree::Sink::with_capacity(html.len() / USUAL_NODE_BYTES), options);
    let mut attributes = attributes::Writer::with_capacity(html.len() / 2);
    let feed = tokens::Feed::new(&builder, &mut attributes);
    for _pause in html5gum::Tokenizer::new_with_emitter(html.trim_start_matches('\u{feff}'), feed) {
        let (nodes, depth) = builder.sink.size();
        check_depth(depth)?;
        check_time(started)?;
        if nodes > MAX_NODES {
            return Err(too_large(format_args!("a page may have {MAX_NODES} nodes")));
        }
    }
    Ok((builder.sink.into_tree(), attributes.finish()))
}

pub(super) fn check_depth(depth: usize) -> Result<(), Failure> {
    if depth > MAX_DEPTH {
        return Err(too_large(format_args!("a page may be nested {MAX_DEPTH} levels deep")));
    }
    Ok(())
}

pub(super) fn check_time(started: Instant) -> Result<(), Failure> {
    if started.elapsed() > TIME_LIMIT {
        return Err(too_large(format_args!("reading the page took over {TIME_LIMIT:?}")));
    }
    Ok(())
}
