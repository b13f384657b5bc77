//! A page's program as one flat list of the operations that place text.
//!
//! The text reader passes over the operators `'` and `"`, stops at the first thing that it cannot parse, forgets where
//! a form is drawn, and confuses a form's fonts with the page's. Given this list, it has no such case to meet.

use std::io;
use std::sync::LazyLock;

use pdf_extract::content::{Content, Operation};
use pdf_extract::{Dictionary, Document, Object, ObjectId, Stream, Transform};
use regex::bytes::Regex;

/// Forms can draw each other in circles.
const MAX_FORM_DEPTH: usize = 16;
/// How a stream ends whose writer flushed it and never closed it.
const FLUSH_MARK: &[u8] = b"\0\0\xff\xff";

static COMMENT_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)(?:^|[\r\n])[ \t]*%[^\r\n]*").expect("the pattern is valid"));

pub(super) enum Flaw {
    /// Some of the page is not in the file.
    Damaged,
    /// A viewer may make more of it than the parser does.
    Unparsed,
}

pub(super) struct Picture {
    pub pixels: i64,
    /// It fills the unit square.
    pub place: Transform,
}

#[derive(Default)]
pub(super) struct Program {
    pub operations: Vec<Operation>,
    pub fonts: Dictionary,
    pub pictures: Vec<Picture>,
    /// The bytes of the page's and its forms' own programs.
    pub size: usize,
}

impl Program {
    pub fn of(document: &Document, page: ObjectId, resources: &Dictionary) -> Result<Self, Flaw> {
        let contents = document.get_dictionary(page).and_then(|page| page.get(b"Contents"));
        if contents.is_ok_and(|contents| document.dereference(contents).is_err()) {
            return Err(Flaw::Damaged);
        }
        let mut bytes = Vec::new();
        for id in document.get_page_contents(page) {
            bytes.extend(expand(document.get_object(id).and_then(Object::as_stream).map_err(|_| Flaw::Damaged)?)?);
            bytes.push(b'\n');
        }
        let mut program = Self::default();
        program.add(document, &bytes, resources, Transform::identity(), 0).map(|()| program)
    }

    fn add(
        &mut self,
        document: &Document,
        bytes: &[u8],
        resources: &Dictionary,
        mut place: Transform,
        depth: usize,
    ) -> Result<(), Flaw> {
        self.size += bytes.len();
        let without_comments = |_| Content::decode_strict(&COMMENT_LINE.replace_all(bytes, &b"\n"[..]));
        let content = Content::decode_strict(bytes).or_else(without_comments).map_err(|_| Flaw::Unparsed)?;
        let named = |kind: &[u8], operands: &[Object]| {
            let listed = resources.get_deref(kind, document).and_then(Object::as_dict).ok()?;
            listed.get(operands.first()?.as_name().ok()?).ok()
        };
        let mut saved = Vec::new();
        for Operation { operator, mut operands } in content.operations {
            match operator.as_str() {
                "q" => saved.push(place),
                "Q" => match saved.pop() {
                    Some(before) => place = before,
                    None => continue,
                },
                "cm" => place = place.pre_transform(&matrix(&operands).ok_or(Flaw::Unparsed)?),
                "Tf" => {
                    let font = named(b"Font", &operands).ok_or(Flaw::Unparsed)?;
                    operands[0] = Object::Name(self.font_name(font));
                }
                "'" | "\"" => {
                    self.push("T*", Vec::new());
                    self.push("Tj", operands.pop().into_iter().collect());
                    continue;
                }
                "Do" => {
                    let drawn = named(b"XObject", &operands).and_then(|drawn| document.dereference(drawn).ok());
                    let stream = drawn.and_then(|(_, drawn)| drawn.as_stream().ok()).ok_or(Flaw::Unparsed)?;
                    self.draw(document, stream, resources, place, depth)?;
                    continue;
                }
                "BT" | "ET" => {}
                text if text.starts_with('T') => {}
                _ => continue,
            }
            self.operations.push(Operation { operator, operands });
        }
        saved.iter().for_each(|_| self.push("Q", Vec::new()));
        Ok(())
    }

    fn draw(
        &mut self,
        document: &Document,
        stream: &Stream,
        outer: &Dictionary,
        place: Transform,
        depth: usize,
    ) -> Result<(), Flaw> {
        let key = |name: &[u8]| stream.dict.get_deref(name, document);
        if key(b"Subtype").and_then(Object::as_name).is_ok_and(|kind| kind == b"Image") {
            let side = |name: &[u8]| key(name).and_then(Object::as_i64).unwrap_or(1000);
            self.pictures.push(Picture { pixels: side(b"Width").saturating_mul(side(b"Height")), place });
            return Ok(());
        } else if depth == MAX_FORM_DEPTH {
            return Err(Flaw::Unparsed);
        }
        let own = key(b"Matrix").and_then(Object::as_array).ok().and_then(|numbers| Some((numbers, matrix(numbers)?)));
        self.push("q", Vec::new());
        own.iter().for_each(|(numbers, _)| self.push("cm", numbers.to_vec()));
        let place = own.map_or(place, |(_, own)| place.pre_transform(&own));
        self.add(
            document,
            &expand(stream)?,
            key(b"Resources").and_then(Object::as_dict).unwrap_or(outer),
            place,
            depth + 1,
        )?;
        self.push("Q", Vec::new());
        Ok(())
    }

    fn push(&mut self, operator: &str, operands: Vec<Object>) {
        self.operations.push(Operation::new(operator, operands));
    }

    fn font_name(&mut self, font: &Object) -> Vec<u8> {
        let known = self.fonts.iter().find(|(_, known)| *known == font).map(|(name, _)| name.clone());
        known.unwrap_or_else(|| {
            let name = format!("F{}", self.fonts.len()).into_bytes();
            self.fonts.set(name.clone(), font.clone());
            name
        })
    }
}

fn matrix(numbers: &[Object]) -> Option<Transform> {
    let numbers: Vec<f64> = numbers.iter().filter_map(|number| number.as_float().ok()).map(f64::from).collect();
    Some(Transform::from_row_major_array(numbers.try_into().ok()?))
}

/// The parser's own expansion gives whatever it has when the data breaks off.
fn expand(stream: &Stream) -> Result<Vec<u8>, Flaw> {
    let filters = stream.filters().unwrap_or_default();
    let Some(first) = filters.first() else { return Ok(stream.content.clone()) };
    let packed = stream.content.get(2..).filter(|packed| *first == b"FlateDecode" && !packed.ends_with(FLUSH_MARK));
    if packed.is_some_and(|packed| io::copy(&mut flate2::read::DeflateDecoder::new(packed), &mut io::sink()).is_err()) {
        return Err(Flaw::Damaged);
    }
    stream.decompressed_content().map_err(|_| Flaw::Unparsed)
}
