//! Streaming jobs out of JSONL files, text files, directories and standard input.

use std::fs::File;
use std::io::{self, BufRead, Cursor, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use fieldmill_core::{Document, ErrorTag, ExtractorChoice, Failure, InputRow, Job, MAX_JOB_BYTES, Refusal, Submission};
use walkdir::WalkDir;

use crate::FileError;
use crate::text::{as_text, decoded};

/// Read as one text, these would give one plausible record for a whole table, or one from a file's innards.
const NOT_TEXT: [&str; 18] = [
    "csv", "tsv", "xlsx", "xls", "parquet", "gz", "zst", "zip", "pdf", "doc", "docx", "rtf", "png", "jpg", "jpeg",
    "gif", "webp", "tiff",
];
const NOT_TEXT_ADVICE: &str =
    "this kind of file cannot be read: convert it to JSONL, or to one text file for each document";
const READ_LIMIT: u64 = MAX_JOB_BYTES as u64 + 1;

#[derive(Clone, Debug)]
pub struct Input {
    paths: Vec<PathBuf>,
    extractor_id: String,
    /// The command's own outputs, which may lie in an input directory.
    excluded: Vec<PathBuf>,
}

/// One document's bytes, not yet parsed.
enum Piece<'a> {
    Row { file: &'a str, line: u64, bytes: &'a [u8] },
    Text { name: &'a str, bytes: &'a [u8] },
    Unreadable { name: &'a str, cause: String },
}

type Visit<'v> = &'v mut dyn FnMut(Piece<'_>) -> ControlFlow<()>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Lines,
    Text,
    /// Lines if any line is a JSON object, else one text.
    Unnamed,
    /// Lines if any line is a JSON object, else one object over many lines.
    Json,
    Foreign,
}

impl Layout {
    fn of(path: &Path) -> Self {
        match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("jsonl" | "ndjson") => Self::Lines,
            Some("json") => Self::Json,
            Some(ending) if NOT_TEXT.contains(&ending) => Self::Foreign,
            Some(_) => Self::Text,
            None => Self::Unnamed,
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

impl Input {
    /// Checks every path before any is read. `-` is standard input. A row that names another extractor is a bad row.
    pub fn new(paths: &[PathBuf], extractor_id: &str) -> Result<Self, FileError> {
        for path in paths.iter().filter(|path| !is_stdin(path)) {
            if !path.metadata().map_err(FileError::at(path))?.is_dir() && Layout::of(path) == Layout::Foreign {
                return Err(FileError::new(path, NOT_TEXT_ADVICE));
            }
        }
        Ok(Self { paths: paths.to_vec(), extractor_id: extractor_id.to_owned(), excluded: Vec::new() })
    }

    /// Keeps `output`, which need not exist yet, from being read as input.
    pub fn exclude(&mut self, output: &Path) -> Result<(), FileError> {
        let parent = output.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let real = output.canonicalize().ok().or_else(|| Some(parent.canonicalize().ok()?.join(output.file_name()?)));
        if self.paths.iter().any(|path| path.is_file() && path.canonicalize().ok() == real) {
            return Err(FileError::new(output, "is also an input: write to another file"));
        }
        self.excluded.extend(real);
        Ok(())
    }

    /// Gives `take` each row in order, until it breaks. It blocks on the files.
    pub fn read(&self, mut take: impl FnMut(InputRow) -> ControlFlow<()>) -> Result<(), FileError> {
        self.visit(&mut |piece| take(self.parse(piece)))
    }

    /// How many rows there are, up to `most`; `None` if some input can be read only once.
    pub fn count(&self, most: u64) -> Option<u64> {
        self.paths.iter().all(|path| !is_stdin(path) && (path.is_file() || path.is_dir())).then_some(())?;
        let mut count = 0;
        let mut add = |_: Piece<'_>| {
            count += 1;
            if count < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.visit(&mut add).ok().map(|()| count)
    }

    fn visit(&self, visit: Visit<'_>) -> Result<(), FileError> {
        for path in &self.paths {
            let flow = if is_stdin(path) {
                split("stdin", io::stdin().lock(), Layout::Unnamed, visit)
            } else if path.is_dir() {
                Ok(self.walk(path, visit))
            } else {
                let name = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
                File::open(path).and_then(|file| split(&name, file, Layout::of(path), visit))
            };
            if flow.map_err(FileError::at(path))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// In a directory, a file that cannot be read is one bad row. Hidden files are passed over.
    fn walk(&self, root: &Path, visit: Visit<'_>) -> ControlFlow<()> {
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let name_of = |path: &Path| {
            path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
        };
        let is_excluded = |path: &Path| {
            self.excluded.iter().any(|output| {
                output.file_name() == path.file_name() && path.canonicalize().is_ok_and(|real| real == *output)
            })
        };
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let (name, read) = match entry {
                Ok(entry) if !entry.file_type().is_file() || is_excluded(entry.path()) => continue,
                Ok(entry) => {
                    let name = name_of(entry.path());
                    let read =
                        File::open(entry.path()).and_then(|file| split(&name, file, Layout::of(entry.path()), visit));
                    (name, read)
                }
                Err(error) => (name_of(error.path().unwrap_or(root)), Err(error.into())),
            };
            read.unwrap_or_else(|error| visit(Piece::Unreadable { name: &name, cause: error.to_string() }))?;
        }
        ControlFlow::Continue(())
    }

    fn parse(&self, piece: Piece<'_>) -> InputRow {
        let (place, bytes, is_row) = match piece {
            Piece::Row { file, line, bytes } => (format!("{file}:{line}"), bytes, true),
            Piece::Text { name, bytes } => (name.to_owned(), bytes, false),
            Piece::Unreadable { name, cause } => {
                return InputRow::Bad { refusal: Refusal::unreadable(name, &[], cause), bytes: Vec::new() };
            }
        };
        if bytes.len() > MAX_JOB_BYTES {
            return InputRow::Bad { refusal: Refusal::too_large(&place, bytes), bytes: Vec::new() };
        }
        let job = as_text(bytes).map_err(|cause| Refusal::unreadable(&place, bytes, cause)).and_then(|text| {
            if is_row {
                return self.job_of(Submission::from_row(text, &place)?, &place);
            }
            Ok(Job::new(Some(place.clone()), Document::Content(text.trim_end().replace("\r\n", "\n")), None))
        });
        match job {
            Ok(job) => InputRow::Job { job, place },
            Err(refusal) => InputRow::Bad { refusal, bytes: bytes.to_vec() },
        }
    }

    fn job_of(&self, Submission { job, extractor }: Submission, place: &str) -> Result<Job, Box<Refusal>> {
        match extractor {
            None => Ok(job),
            Some(ExtractorChoice::Registered(id)) if id == self.extractor_id => Ok(job),
            Some(_) => {
                let message = format!(
                    "{place}: the row names another extractor than `{}`: remove its `extractor`",
                    self.extractor_id
                );
                Err(Refusal::of(&job, Failure::new(ErrorTag::InputValidationError, message)))
            }
        }
    }
}

fn split(name: &str, bytes: impl Read, layout: Layout, visit: Visit<'_>) -> io::Result<ControlFlow<()>> {
    let (mut reader, mut head) = (decoded(bytes), Vec::new());
    let has_lines = match layout {
        Layout::Foreign => return Ok(visit(Piece::Unreadable { name, cause: NOT_TEXT_ADVICE.into() })),
        Layout::Lines => true,
        Layout::Text => reader.by_ref().take(READ_LIMIT).read_to_end(&mut head).map(|_| false)?,
        Layout::Unnamed | Layout::Json => read_until_object_line(&mut reader, &mut head)?,
    };
    match layout {
        _ if has_lines => split_lines(name, Cursor::new(head).chain(reader), visit),
        // An empty pipe holds no documents; an empty file is one that needs an error.
        Layout::Unnamed if name == "stdin" && head.trim_ascii().is_empty() => Ok(ControlFlow::Continue(())),
        Layout::Json if head.trim_ascii().starts_with(b"[") => Ok(visit(Piece::Unreadable {
            name,
            cause: "a JSON array cannot be read: write one object a line, as `jq -c '.[]'` does".into(),
        })),
        Layout::Json => Ok(visit(Piece::Row { file: name, line: 1, bytes: head.trim_ascii() })),
        _ => Ok(visit(Piece::Text { name, bytes: &head })),
    }
}

/// Reads into `head` until it has a line that looks like a JSON object, or as much as one job may hold.
fn read_until_object_line(reader: &mut impl BufRead, head: &mut Vec<u8>) -> io::Result<bool> {
    loop {
        let start = head.len();
        if reader.by_ref().take(READ_LIMIT - start as u64).read_until(b'\n', head)? == 0 {
            return Ok(false);
        }
        let line = head[start..].trim_ascii_end();
        if line.starts_with(b"{")
            && (line.ends_with(b"}") || head.len() as u64 == READ_LIMIT)
            && !head.trim_ascii_start().starts_with(b"[")
        {
            return Ok(true);
        }
    }
}

fn split_lines(file: &str, mut reader: impl BufRead, visit: Visit<'_>) -> io::Result<ControlFlow<()>> {
    let mut buffer = Vec::new();
    for line in 1.. {
        buffer.clear();
        if reader.by_ref().take(READ_LIMIT + 1).read_until(b'\n', &mut buffer)? == 0 {
            break;
        }
        let is_cut = !buffer.ends_with(b"\n") && buffer.len() > MAX_JOB_BYTES;
        if is_cut {
            reader.skip_until(b'\n')?;
        }
        // Files that were joined end to end keep a byte-order mark at each seam.
        let bytes =
            if is_cut { &buffer } else { buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&buffer).trim_ascii() };
        if !bytes.is_empty() && visit(Piece::Row { file, line, bytes }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row of a directory that holds `files`, as `id=text` or its error.
    fn rows(files: &[(&str, &[u8])]) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        for (name, bytes) in files {
            let path = directory.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        let (input, mut rows) = (Input::new(&[directory.path().into()], "e").unwrap(), Vec::new());
        let describe = |row| match row {
            InputRow::Job { job, .. } => format!("{}={}", job.subject.id, job.document.text()),
            InputRow::Bad { refusal, .. } => refusal.failure.message,
        };
        let keep = |row| {
            rows.push(describe(row));
            ControlFlow::Continue(())
        };
        input.read(keep).unwrap();
        assert_eq!(input.count(u64::MAX), Some(rows.len() as u64));
        rows
    }

    #[test]
    fn jsonl_as_people_save_it_gives_the_same_jobs() {
        let clean = "{\"id\":1,\"content\":\"Zoë\"}\n{\"id\":2,\"content\":\"b\"}\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms = [
            clean.into(),
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n\r\n"),
            clean.trim().into(),
            clean.replace('{', "\u{feff}{"),
        ];
        for bytes in forms.map(String::into_bytes).into_iter().chain([utf16]) {
            for name in ["in.jsonl", "IN.JSONL", "in.json", "in"] {
                assert_eq!(rows(&[(name, &bytes)]), ["1=Zoë", "2=b"], "{name} {bytes:?}");
            }
        }
    }

    #[test]
    fn a_bad_line_is_named_and_the_next_is_still_read() {
        let long = format!("{{\"content\":\"{}\"}}", "x".repeat(MAX_JOB_BYTES));
        let lines = [
            b"{oops",
            &b"\"caf\xe9\""[..],
            long.as_bytes(),
            br#"{"content":"a","extractor":"other"}"#,
            br#"{"id":5,"content":"ok"}"#,
        ];
        let rows = rows(&[("in.jsonl", &lines.join(&b'\n'))]);
        for (row, expected) in rows.iter().zip([
            "in.jsonl:1: not a JSON",
            "in.jsonl:2: not UTF-8",
            "in.jsonl:3: larger",
            "in.jsonl:4: the row names",
            "5=ok",
        ]) {
            assert!(row.starts_with(expected), "{row}");
        }
        assert_eq!(rows.len(), 5);
    }

    #[test]
    fn a_directory_gives_one_job_for_each_document_under_its_relative_path() {
        let rows = rows(&[
            ("b/note.txt", b"one\r\ntwo\r\n"),
            ("a", b"plain"),
            (".hidden", b"x"),
            ("c.csv", b"id,text"),
            ("d.json", b"[\n{}\n]"),
        ]);
        assert_eq!(rows[..2], ["a=plain", "b/note.txt=one\ntwo"]);
        assert!(
            rows[2].starts_with("c.csv: this kind") && rows[3].starts_with("d.json: a JSON array") && rows.len() == 4,
            "{rows:?}"
        );
    }
}
