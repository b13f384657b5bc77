//! The tree that the tree builder makes and mends: linked nodes in one list.

use std::borrow::Cow;
use std::cell::RefCell;

use html5ever::tendril::StrTendril;
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::{Attribute, ExpandedName, LocalName, Namespace, QualName, local_name, ns};

use super::attributes::AttributeSet;

/// The document's node number. The document is no node's child or sibling, so in those links this number means "none".
const DOCUMENT: u32 = 0;

pub(in crate::html) struct Tree {
    nodes: Vec<Node>,
    /// The greatest depth at which a node was inserted. Repairs to the tree may have moved some further down since.
    greatest_depth: u32,
}

pub(in crate::html) enum Content {
    Element(LocalName, AttributeSet),
    Text(StrTendril),
}

struct Node {
    content: Content,
    parent: Option<u32>,
    first_child: u32,
    last_child: u32,
    previous: u32,
    next: u32,
    depth: u32,
}

impl Tree {
    pub const ROOT: u32 = DOCUMENT;

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Yields the children of `parent`, each with its node number.
    pub fn children(&self, parent: u32) -> impl Iterator<Item = (u32, &Content)> {
        let numbers = std::iter::successors(Some(self.node(parent).first_child), |child| Some(self.node(*child).next));
        numbers.take_while(|child| *child != DOCUMENT).map(|child| (child, &self.node(child).content))
    }

    fn node(&self, number: u32) -> &Node {
        &self.nodes[number as usize]
    }

    fn node_mut(&mut self, number: u32) -> &mut Node {
        &mut self.nodes[number as usize]
    }

    fn create(&mut self, content: Content) -> u32 {
        let none = DOCUMENT;
        let node =
            Node { content, parent: None, first_child: none, last_child: none, previous: none, next: none, depth: 0 };
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    /// Makes two of `parent`'s children neighbours. Either may be none, for an end of the row.
    fn join(&mut self, parent: u32, previous: u32, next: u32) {
        match previous {
            DOCUMENT => self.node_mut(parent).first_child = next,
            _ => self.node_mut(previous).next = next,
        }
        match next {
            DOCUMENT => self.node_mut(parent).last_child = previous,
            _ => self.node_mut(next).previous = previous,
        }
    }

    fn detach(&mut self, child: u32) {
        let Node { parent, previous, next, .. } = self.node_mut(child);
        if let (Some(parent), previous, next) = (parent.take(), *previous, *next) {
            self.join(parent, previous, next);
        }
    }

    fn insert(&mut self, parent: u32, child: u32, before: u32) {
        self.detach(child);
        let previous = if before == DOCUMENT { self.node(parent).last_child } else { self.node(before).previous };
        self.join(parent, previous, child);
        self.join(parent, child, before);
        let depth = self.node(parent).depth + 1;
        (self.node_mut(child).parent, self.node_mut(child).depth) = (Some(parent), depth);
        self.greatest_depth = self.greatest_depth.max(depth);
    }

    fn add(&mut self, parent: u32, child: NodeOrText<NodeHandle>, before: u32) {
        let child = match child {
            NodeOrText::AppendNode(handle) => handle.number,
            NodeOrText::AppendText(text) => self.create(Content::Text(text)),
        };
        self.insert(parent, child, before);
    }
}

/// A handle carries its node's name, because the tree builder asks for it many times over.
#[derive(Clone)]
pub(super) struct NodeHandle {
    number: u32,
    namespace: Namespace,
    name: LocalName,
}

pub(super) struct Sink(RefCell<Tree>);

impl Sink {
    pub fn with_capacity(nodes: usize) -> Self {
        let mut tree = Tree { nodes: Vec::with_capacity(nodes), greatest_depth: 0 };
        tree.create(Content::Text(StrTendril::new()));
        Self(RefCell::new(tree))
    }

    /// The number of nodes, and their depth.
    pub fn size(&self) -> (usize, usize) {
        let tree = self.0.borrow();
        (tree.nodes.len(), tree.greatest_depth as usize)
    }

    pub fn into_tree(self) -> Tree {
        self.0.into_inner()
    }
}

impl TreeSink for Sink {
    type Handle = NodeHandle;
    type Output = Self;
    type ElemName<'a> = ExpandedName<'a>;

    fn finish(self) -> Self {
        self
    }

    fn get_document(&self) -> NodeHandle {
        NodeHandle { number: DOCUMENT, namespace: ns!(), name: local_name!("") }
    }

    fn elem_name<'a>(&'a self, target: &'a NodeHandle) -> ExpandedName<'a> {
        ExpandedName { ns: &target.namespace, local: &target.name }
    }

    fn create_element(&self, name: QualName, attrs: Vec<Attribute>, _: ElementFlags) -> NodeHandle {
        let number = self.0.borrow_mut().create(Content::Element(name.local.clone(), AttributeSet::from_token(&attrs)));
        NodeHandle { number, namespace: name.ns, name: name.local }
    }

    fn create_comment(&self, _: StrTendril) -> NodeHandle {
        unreachable!("comments are not passed on")
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> NodeHandle {
        unreachable!("only XML has processing instructions")
    }

    fn append(&self, parent: &NodeHandle, child: NodeOrText<NodeHandle>) {
        self.0.borrow_mut().add(parent.number, child, DOCUMENT);
    }

    fn append_before_sibling(&self, sibling: &NodeHandle, child: NodeOrText<NodeHandle>) {
        self.append_based_on_parent_node(sibling, &self.get_document(), child);
    }

    fn append_based_on_parent_node(
        &self,
        sibling: &NodeHandle,
        other_parent: &NodeHandle,
        child: NodeOrText<NodeHandle>,
    ) {
        let mut tree = self.0.borrow_mut();
        match tree.node(sibling.number).parent {
            Some(parent) => tree.add(parent, child, sibling.number),
            None => tree.add(other_parent.number, child, DOCUMENT),
        }
    }

    fn remove_from_parent(&self, target: &NodeHandle) {
        self.0.borrow_mut().detach(target.number);
    }

    fn reparent_children(&self, old_parent: &NodeHandle, new_parent: &NodeHandle) {
        let mut tree = self.0.borrow_mut();
        while let child @ 1.. = tree.node(old_parent.number).first_child {
            tree.insert(new_parent.number, child, DOCUMENT);
        }
    }

    /// The tree builder calls this for an `html` or `body` tag whose element something else has already opened.
    fn add_attrs_if_missing(&self, target: &NodeHandle, attrs: Vec<Attribute>) {
        if let Content::Element(_, own) = &mut self.0.borrow_mut().node_mut(target.number).content
            && own.is_empty()
        {
            *own = AttributeSet::from_token(&attrs);
        }
    }

    fn get_template_contents(&self, target: &NodeHandle) -> NodeHandle {
        target.clone()
    }

    fn same_node(&self, one: &NodeHandle, other: &NodeHandle) -> bool {
        one.number == other.number
    }

    fn parse_error(&self, _: Cow<'static, str>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
}
