//! One page as a PDF of its own, for a model to look at.

use std::collections::{BTreeMap, HashSet};

use fieldmill_core::Failure;
use lopdf::{Dictionary, Document, Object, ObjectId, dictionary};

use crate::error::damaged;

/// Cuts pages out of a PDF. It parses the file for writing only when a page is first needed, which in most files is
/// never.
pub(super) struct PageCutter<'a> {
    bytes: &'a [u8],
    parsed: Option<(Document, BTreeMap<u32, ObjectId>)>,
}

impl<'a> PageCutter<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, parsed: None }
    }

    /// Pages are numbered from 1.
    pub fn cut(&mut self, number: u32) -> Result<Vec<u8>, Failure> {
        let broken = || damaged(format_args!("the PDF is damaged: page {number} has no text, and cannot be copied"));
        let (document, pages) = match &mut self.parsed {
            Some(parsed) => parsed,
            unparsed => {
                let document = Document::load_mem(self.bytes).map_err(|_| broken())?;
                let pages = document.get_pages();
                unparsed.insert((document, pages))
            }
        };
        single_page(document, *pages.get(&number).ok_or_else(broken)?)
    }
}

/// The page's dictionary with what it inherits, and with no way back to the other pages.
fn own_copy(document: &Document, page: ObjectId) -> Dictionary {
    let mut copy = dictionary! {"Type" => "Page"};
    for key in ["Contents", "Resources", "MediaBox", "CropBox", "Rotate"] {
        let mut lineage = std::iter::successors(document.get_dictionary(page).ok(), |node| {
            node.get_deref(b"Parent", document).and_then(Object::as_dict).ok()
        })
        .take(64);
        if let Some(value) = lineage.find_map(|node| node.get(key.as_bytes()).ok()) {
            copy.set(key, value.clone());
        }
    }
    copy
}

fn reachable(document: &Document, start: &Object) -> HashSet<ObjectId> {
    let mut found = HashSet::new();
    let mut open = vec![start];
    while let Some(object) = open.pop() {
        match object {
            Object::Reference(id) if found.insert(*id) => open.extend(document.objects.get(id)),
            Object::Array(items) => open.extend(items),
            Object::Dictionary(keys) | Object::Stream(lopdf::Stream { dict: keys, .. }) => {
                open.extend(keys.iter().filter(|(key, _)| *key != b"Parent").map(|(_, value)| value));
            }
            _ => {}
        }
    }
    found
}

fn single_page(document: &Document, page: ObjectId) -> Result<Vec<u8>, Failure> {
    let mut single = Document::with_version("1.7");
    let mut keys = own_copy(document, page);
    // Pages may share one list of all the document's images.
    let program = document.get_page_content(page);
    if let Ok(mut resources) = keys.get_deref(b"Resources", document).and_then(Object::as_dict).cloned()
        && let Ok(listed) = resources.get_deref(b"XObject", document).and_then(Object::as_dict)
    {
        let is_drawn = |name: &[u8]| program.windows(name.len().max(1)).any(|word| word == name);
        let drawn = listed.iter().filter(|(name, _)| is_drawn(name)).map(|(name, value)| (name.clone(), value.clone()));
        resources.set("XObject", drawn.collect::<Dictionary>());
        keys.set("Resources", resources);
    }
    for id in reachable(document, &Object::Dictionary(keys.clone())) {
        single.objects.extend(document.objects.get(&id).map(|object| (id, object.clone())));
    }
    single.max_id = document.max_id;
    let tree = single.new_object_id();
    keys.set("Parent", tree);
    let page = single.add_object(keys);
    single.objects.insert(tree, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1}.into());
    let root = single.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    single.trailer.set("Root", root);
    single.renumber_objects();
    let mut bytes = Vec::new();
    single.save_to(&mut bytes).map(|_| bytes).map_err(damaged)
}
