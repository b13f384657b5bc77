//! Reading a file that is not a web page, with all the files that it holds.

use std::borrow::Cow;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use encoding_rs::Encoding;
use fieldmill_core::{ErrorTag, Failure, Material, Scan};
use quick_xml::events::Event;

use crate::web::whole_page_markdown;
use crate::{Format, archive, bitmap, decode_html, mail, office, pdf};

/// The most that Anthropic takes.
const MAX_IMAGE_BYTES: usize = 10 * 1024 * 1024;
const MAX_TEXT_BYTES: usize = 64 * 1024 * 1024;
/// For all the archives in one document together. A Word file is one too.
const MAX_EXPANDED_BYTES: u64 = 4 * MAX_TEXT_BYTES as u64;
/// How deep files may lie in each other, as an archive does in a forwarded mail.
const MAX_DEPTH: usize = 16;
/// A document with less text than this is there for its pictures.
const FEW_CHARACTERS: usize = 100;

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorTag::DocumentError, cause.to_string())
}

pub(crate) fn too_large(what: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorTag::DocumentTooLargeError, what.to_string())
}

pub fn read_file(format: Format, bytes: &[u8]) -> Result<Material<'static>, Failure> {
    let mut reader = Reader { material: Material::default(), depth: 0, room: MAX_EXPANDED_BYTES };
    reader.append(format, bytes)?;
    Ok(reader.material)
}

/// Collects one document's material, from its file and from the files inside that.
pub(crate) struct Reader {
    pub material: Material<'static>,
    depth: usize,
    /// How many more bytes may be unpacked.
    room: u64,
}

impl Reader {
    pub fn append(&mut self, format: Format, bytes: &[u8]) -> Result<(), Failure> {
        match format {
            Format::Text => self.write(text_of(bytes)?.trim_end()),
            Format::Html => self.write(&whole_page_markdown(&decode_html(bytes, None))?),
            Format::Pdf => pdf::append(self, bytes),
            Format::Office => office::append(self, bytes),
            Format::Mail => mail::append_eml(self, bytes),
            Format::Mailbox => mail::append_mailbox(self, bytes),
            Format::Zip => archive::append(self, bytes),
            Format::Bitmap => bitmap::append(self, bytes),
            Format::Image(_) if bytes.len() > MAX_IMAGE_BYTES => {
                Err(too_large(format_args!("an image may take {MAX_IMAGE_BYTES} bytes: make it smaller")))
            }
            Format::Image(media_type) => self.add_scan("an image", media_type, bytes.to_vec()),
            Format::Unreadable(kind) => Err(damaged(format_args!(
                "this file ({kind}) cannot be read: save it as a PDF, an Office file, mail, HTML, text or a PNG or JPEG image"
            ))),
        }
    }

    /// Adds an attachment or an archive's member under its name. False if it cannot be read: then none of it stays,
    /// and it is listed as unread. One that is past a limit fails the whole document.
    pub fn append_inner(
        &mut self,
        label: &str,
        name: &str,
        read: impl FnOnce(&mut Self) -> Result<(), Failure>,
    ) -> Result<bool, Failure> {
        if self.depth == MAX_DEPTH {
            return Err(too_large(format_args!("files may lie {MAX_DEPTH} levels deep in each other")));
        }
        self.write(&format!("\n{label}: {name}\n"))?;
        let (depth, end, unread) = (self.depth, self.material.text.len(), self.material.unread.len());
        self.depth += 1;
        let outcome =
            catch_unwind(AssertUnwindSafe(|| read(self))).unwrap_or_else(|_| Err(damaged("its reader gave up")));
        self.depth = depth;
        match outcome {
            Ok(()) => Ok(true),
            Err(failure) if failure.tag == ErrorTag::DocumentTooLargeError => {
                Err(too_large(format_args!("{name}: {}", failure.message)))
            }
            Err(_) => {
                let material = &mut self.material;
                material.text.to_mut().truncate(end);
                material.page_starts.retain(|start| *start < end);
                material.scans.retain(|scan| scan.at < end);
                material.words.retain(|word| (word.bytes.start as usize) < end);
                material.unread.truncate(unread);
                material.unread.push(name.to_owned());
                self.write("[It was not read.]\n").map(|()| false)
            }
        }
    }

    /// Whether the text from the byte `start` on is so short that the document's pictures must be what it is for.
    pub fn is_for_pictures(&self, start: usize) -> bool {
        self.material.text[start..].trim().chars().nth(FEW_CHARACTERS).is_none()
    }

    /// Adds a picture out of a document, or lists it as unread if it is of no kind that a model can be shown.
    pub fn append_picture(&mut self, name: &str, bytes: &[u8]) -> Result<(), Failure> {
        match Format::of("", None, bytes) {
            format @ (Format::Image(_) | Format::Bitmap) => self.append(format, bytes),
            _ => {
                self.material.unread.push(name.to_owned());
                Ok(())
            }
        }
    }

    pub fn expand(&mut self, packed: impl Read) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        let read = packed.take(self.room).read_to_end(&mut bytes);
        self.room -= bytes.len() as u64;
        if self.room == 0 {
            return Err(too_large(format_args!("a document may expand to {MAX_EXPANDED_BYTES} bytes")));
        }
        read.map(|_| bytes).map_err(|error| damaged(format_args!("the file is damaged: {error}")))
    }

    pub fn write(&mut self, text: &str) -> Result<(), Failure> {
        check_text_size(self.material.text.len() + text.len())?;
        self.material.text.to_mut().push_str(&text.replace("\r\n", "\n"));
        Ok(())
    }

    pub fn add_scan(&mut self, what: &str, media_type: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        self.material.scans.push(Scan { at: self.material.text.len(), media_type: media_type.into(), bytes });
        self.write(&format!("[Here stands {what}, which is attached.]\n"))
    }
}

pub(crate) fn check_text_size(bytes: usize) -> Result<(), Failure> {
    if bytes > MAX_TEXT_BYTES {
        return Err(too_large(format_args!("the document holds more than {MAX_TEXT_BYTES} bytes of text: split it")));
    }
    Ok(())
}

/// Some programs name an encoding by the number of its Windows code page, as in `cp932`.
pub fn encoding_named(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .or_else(|| codepage::to_encoding_no_replacement(label.to_lowercase().strip_prefix("cp")?.parse().ok()?))
}

/// The encoding that an XML file declares, as an electronic invoice may.
pub(crate) fn xml_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let mut xml = quick_xml::Reader::from_reader(Some(bytes).filter(|bytes| bytes.starts_with(b"<?xml"))?);
    let Ok(Event::Decl(declaration)) = xml.read_event() else { return None };
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Some(Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?.output_encoding())
}

fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, Failure> {
    let declared = xml_encoding(bytes).filter(|_| str::from_utf8(bytes).is_err());
    let (text, _, has_errors) = declared.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    if has_errors || text.contains('\0') { Err(damaged("not UTF-8 text: save it as UTF-8")) } else { Ok(text) }
}
