//! What each format's reader writes a document into.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fieldmill_core::{ErrorTag, Failure, ParsedDocument, Scan};

use crate::error::{MAX_TEXT_BYTES, check_text_size, damaged, too_large};
use crate::format::Format;

/// The most that all the archives in one document may unpack to together. A Word file counts as an archive.
const MAX_EXPANDED_BYTES: u64 = 4 * MAX_TEXT_BYTES as u64;
/// How deep files may lie in each other, as an archive does in a forwarded mail.
const MAX_DEPTH: usize = 16;
/// A document with less text than this is there for its pictures.
const FEW_CHARACTERS: usize = 100;

/// Reads a file of any format. Files hold each other, so a format's own reader calls back to this.
type ReadFormat = fn(&mut Reader, Format, &[u8]) -> Result<(), Failure>;

/// Collects one document's text and scans, from its file and from the files inside that.
pub(crate) struct Reader {
    pub parsed: ParsedDocument<'static>,
    read_format: ReadFormat,
    depth: usize,
    /// How many more bytes may be unpacked.
    room: u64,
}

impl Reader {
    pub fn new(read_format: ReadFormat) -> Self {
        Self { parsed: ParsedDocument::default(), read_format, depth: 0, room: MAX_EXPANDED_BYTES }
    }

    pub fn append(&mut self, format: Format, bytes: &[u8]) -> Result<(), Failure> {
        (self.read_format)(self, format, bytes)
    }

    /// Adds an attachment or an archive's member under its name. If it cannot be read, this keeps none of it, lists it
    /// as unread and returns false. One that is past a limit fails the whole document.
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
        let depth = self.depth;
        let end = self.parsed.text.len();
        let unread = self.parsed.unread.len();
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
                let parsed = &mut self.parsed;
                parsed.text.to_mut().truncate(end);
                parsed.page_starts.retain(|start| *start < end);
                parsed.scans.retain(|scan| scan.at < end);
                parsed.words.retain(|word| (word.bytes.start as usize) < end);
                parsed.unread.truncate(unread);
                parsed.unread.push(name.to_owned());
                self.write("[It was not read.]\n").map(|()| false)
            }
        }
    }

    /// Whether the text from the byte `start` on is so short that the document's pictures must be what it is for.
    pub fn is_for_pictures(&self, start: usize) -> bool {
        self.parsed.text[start..].trim().chars().nth(FEW_CHARACTERS).is_none()
    }

    /// Adds a picture out of a document, or lists it as unread if it is of no kind that a model can be shown.
    pub fn append_picture(&mut self, name: &str, bytes: &[u8]) -> Result<(), Failure> {
        match Format::of("", None, bytes) {
            format @ (Format::Image(_) | Format::Bitmap) => self.append(format, bytes),
            _ => {
                self.parsed.unread.push(name.to_owned());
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
        check_text_size(self.parsed.text.len() + text.len())?;
        self.parsed.text.to_mut().push_str(&text.replace("\r\n", "\n"));
        Ok(())
    }

    pub fn add_scan(&mut self, what: &str, media_type: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        self.parsed.scans.push(Scan { at: self.parsed.text.len(), media_type: media_type.into(), bytes });
        self.write(&format!("[Here stands {what}, which is attached.]\n"))
    }
}
