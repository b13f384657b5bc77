//! Office files. Word's present format and Outlook's have readers of their own, and `anydoc` parses the others.

mod doc_looks;
mod extras;
mod looks;
mod margins;
mod sheets;
mod text;

use anydoc::model::Document;
use anydoc::{ConvertError, Format};
use fieldmill_core::Failure;
pub use sheets::{Sheet, SheetRow, read_sheets, with_sign};

use crate::error::{damaged, too_large};
use crate::reader::Reader;
use crate::{archive, docx, mail};

pub(crate) fn append(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    if mail::is_outlook(bytes) {
        return mail::append_outlook(reader, bytes);
    }
    let format = Format::from_bytes(bytes);
    // A Word file that a script wrote may lack the parts by which it is known.
    let is_bare_docx =
        || archive::open(bytes).is_ok_and(|archive| archive.index_for_name("word/document.xml").is_some());
    if format == Some(Format::Docx) || (format.is_none() && is_bare_docx()) {
        return docx::append(reader, bytes);
    }
    let start = reader.parsed.text.len();
    let with_margins = margins::bring_in(reader, format, bytes)?;
    let document = parse(&looks::bring_out(reader, format, &with_margins)?, format)?;
    if format.is_some_and(sheets::is_workbook) {
        sheets::append(reader, &document, bytes)?;
    } else {
        reader.write(&text::of(&document)?)?;
    }
    let is_for_pictures = reader.is_for_pictures(start);
    for asset in &document.assets {
        if is_for_pictures {
            reader.append_picture(&asset.origin_part, &asset.bytes)?;
        } else {
            reader.parsed.unread.push(asset.origin_part.clone());
        }
    }
    Ok(())
}

fn parse(bytes: &[u8], format: Option<Format>) -> Result<Document, Failure> {
    // Office wraps a locked file of any kind in its old container, and its readers tell that from damage.
    anydoc::to_document(bytes, format.unwrap_or(Format::Excel)).map_err(|error| match (error, format) {
        (ConvertError::Encrypted, _) => damaged("the file needs a password: remove it"),
        (error @ ConvertError::ResourceLimit { .. }, _) => too_large(error),
        (_, None) => damaged("the file is damaged, or is not of a kind that can be read"),
        (error, _) => damaged(format_args!("the file is damaged: {error}")),
    })
}
