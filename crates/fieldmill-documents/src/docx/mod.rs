//! Word files: the body with its tables, and the headers, footers and notes.

mod fields;
mod numbering;
mod story;
mod xml;

use std::collections::HashMap;
use xml::{Relationship, broken};

use fieldmill_core::Failure;
use numbering::Numbering;
use story::{Notes, Story};
use xml::{Tag, attribute};

use crate::Format;
use crate::archive::{self, Archive};
use crate::reader::Reader;

struct Package<'a> {
    archive: Archive<'a>,
    names: Vec<String>,
}

impl Package<'_> {
    /// Reads a part's XML. A part that the file lacks is read as empty.
    fn xml(&mut self, reader: &mut Reader, name: &str) -> Result<String, Failure> {
        if self.archive.index_for_name(name).is_none() {
            return Ok(String::new());
        }
        Ok(encoding_rs::UTF_8.decode(&archive::member(reader, &mut self.archive, name)?).0.into_owned())
    }

    /// Reads a part's relationships, keyed by id. An empty `part` gives those of the file itself.
    fn relationships(&mut self, reader: &mut Reader, part: &str) -> Result<HashMap<String, Relationship>, Failure> {
        let (folder, name) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
        let mut relationships = HashMap::new();
        let note = |tag: Tag<'_>| {
            if let Tag::Open("Relationship", tag) = tag {
                let relationship = Relationship { kind: attribute(tag, "Type"), target: attribute(tag, "Target") };
                relationships.insert(attribute(tag, "Id"), relationship);
            }
        };
        xml::walk(&self.xml(reader, &format!("{folder}_rels/{name}.rels"))?, note).map_err(broken)?;
        Ok(relationships)
    }

    fn starting(&self, starts: &[&str]) -> Vec<String> {
        let with_start = |start| self.names.iter().filter(move |name: &&String| name.starts_with(start));
        starts.iter().copied().flat_map(with_start).cloned().collect()
    }
}

pub(crate) fn append(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let archive = archive::open(bytes)?;
    let mut package = Package { names: archive::names(&archive), archive };
    let stated = package.relationships(reader, "")?.into_values().find(|link| link.kind.ends_with("/officeDocument"));
    let body = stated.map_or("word/document.xml".into(), |link| link.target.trim_start_matches('/').to_owned());
    if !package.names.contains(&body) {
        return Err(broken("it has no body"));
    }
    let lists = package.xml(reader, "word/numbering.xml")?;
    let styles = package.xml(reader, "word/styles.xml")?;
    let mut numbering = Numbering::new(&lists, &styles).map_err(broken)?;
    let mut notes = Notes::default();

    let start = reader.parsed.text.len();
    let mut parts = package.starting(&["word/header"]);
    parts.push(body);
    parts.extend(package.starting(&["word/footnotes", "word/endnotes", "word/footer"]));
    for name in parts.iter().filter(|name| name.ends_with(".xml")) {
        let links = package.relationships(reader, name)?;
        let text = Story::new(&mut numbering, &mut notes, &links).read(&package.xml(reader, name)?)?;
        if text.contains('\u{fffd}') {
            reader.parsed.unread.push(format!("a symbol in {name}"));
        }
        reader.write(&text)?;
    }
    // Converters put the whole body in a file of another format, which Word takes in when it opens the document.
    for name in package.names.iter().filter(|name| name.to_lowercase().contains("chunk") && !name.contains("_rels")) {
        let chunk = archive::member(reader, &mut package.archive, name)?;
        match Format::of(name, None, &chunk) {
            format @ (Format::Text | Format::Html) => reader.append(format, &chunk)?,
            format => _ = reader.append_inner("Part", name, |reader| reader.append(format, &chunk))?,
        }
    }
    let others = ["word/comments.xml", "word/charts/chart", "word/diagrams/data", "word/embeddings/"];
    reader.parsed.unread.extend(package.starting(&others));
    let pictures = package.starting(&["word/media/"]);
    if !reader.is_for_pictures(start) {
        reader.parsed.unread.extend(pictures);
        return Ok(());
    }
    for name in pictures {
        let picture = archive::member(reader, &mut package.archive, &name)?;
        reader.append_picture(&name, &picture)?;
    }
    Ok(())
}
