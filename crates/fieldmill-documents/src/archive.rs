//! A zip archive as one document: each of its files under its name.

use std::io::Cursor;

use fieldmill_core::Failure;
use zip::ZipArchive;

use crate::Format;
use crate::error::damaged;
use crate::reader::Reader;

pub(crate) type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// Whether a file or folder is hidden, is a system's own, or is the lock of a file that is open in Office.
pub fn is_hidden(name: &str) -> bool {
    (name.starts_with('.') && name != "." && name != "..")
        || name.starts_with("~$")
        || ["_SUCCESS", "Thumbs.db", "desktop.ini", "__MACOSX"].contains(&name)
}

pub(crate) fn open(bytes: &[u8]) -> Result<Archive<'_>, Failure> {
    ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(format_args!("the file is damaged: {error}")))
}

/// The names of its files, in order.
pub(crate) fn names(archive: &Archive<'_>) -> Vec<String> {
    let names = archive.file_names().filter_map(|name| Some(name.ok()?.to_string()));
    let mut names: Vec<String> = names.filter(|name| !name.ends_with('/')).collect();
    names.sort();
    names
}

pub(crate) fn member(reader: &mut Reader, archive: &mut Archive<'_>, name: &str) -> Result<Vec<u8>, Failure> {
    reader.expand(archive.by_name(name).map_err(|error| damaged(format_args!("{name} cannot be unpacked: {error}")))?)
}

pub(crate) fn append(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    if anydoc::Format::from_bytes(bytes).is_some() {
        return reader.append(Format::Office, bytes);
    }
    let mut archive = open(bytes)?;
    let mut has_any = false;
    for name in names(&archive).iter().filter(|name| !name.split('/').any(is_hidden)) {
        has_any |= reader.append_inner("File", name, |reader| {
            let bytes = member(reader, &mut archive, name)?;
            reader.append(Format::of(name, None, &bytes), &bytes)
        })?;
    }
    if has_any { Ok(()) } else { Err(damaged("the archive is locked, or holds no file that can be read")) }
}
