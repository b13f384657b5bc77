//! The pages of a TIFF that are compressed as a fax or a colour scan is, of which the image library reads only some.

use std::io::Cursor;

use hayro_ccitt::{DecodeSettings, EncodingMode};
use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageFormat, RgbImage};
use tiff::decoder::Decoder;
use tiff::decoder::ifd::Value;
use tiff::tags::Tag;

/// An A0 sheet at 300 dots an inch has fewer pixels than this.
const MAX_PIXELS: u64 = 150_000_000;
const T4_OPTIONS: Tag = Tag::Unknown(292);

type Error = Box<dyn std::error::Error>;

struct Rows {
    pixels: Vec<u8>,
    width: u32,
}

impl hayro_ccitt::Decoder for Rows {
    fn push_row(&mut self, changes: &[u32]) {
        let start = self.pixels.len();
        let mut shade = u8::MAX;
        for end in changes.iter().chain([&self.width]) {
            self.pixels.resize(start + *end.min(&self.width) as usize, shade);
            shade = !shade;
        }
    }
}

type Tags<'a> = Decoder<Cursor<&'a [u8]>>;

fn number(tags: &mut Tags<'_>, tag: Tag) -> Option<u32> {
    tags.find_tag_unsigned(tag).ok().flatten()
}

/// The first page of a TIFF, or `None` if it is compressed in another way.
pub(crate) fn first(file: &[u8]) -> Result<Option<DynamicImage>, Error> {
    const JPEG: u32 = 7;
    const YCBCR: u32 = 6;
    let mut tags = Decoder::new(Cursor::new(file))?;
    let (width, height) = tags.dimensions()?;
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(format!("a page may have {MAX_PIXELS} pixels").into());
    }
    let mut page = match (number(&mut tags, Tag::Compression), number(&mut tags, Tag::PhotometricInterpretation)) {
        (Some(compression @ 2..=4), _) => DynamicImage::from(fax(file, &mut tags, compression)?),
        (Some(JPEG), Some(YCBCR)) => DynamicImage::from(colour_scan(file, &mut tags)?),
        _ => return Ok(None),
    };
    if let Some(orientation) =
        number(&mut tags, Tag::Orientation).and_then(|code| Orientation::from_exif(code.try_into().ok()?))
    {
        page.apply_orientation(orientation);
    }
    Ok(Some(page))
}

/// A page is stored as strips, each of which has some of its rows.
fn strips<'a>(file: &'a [u8], tags: &mut Tags<'_>) -> Result<Vec<&'a [u8]>, Error> {
    let starts =
        tags.get_tag_u32_vec(Tag::StripOffsets).map_err(|_| "it is stored in tiles: save it as a PNG or a PDF")?;
    let places = starts.into_iter().zip(tags.get_tag_u32_vec(Tag::StripByteCounts)?);
    let strips = places.map(|(start, size)| file.get(start as usize..start as usize + size as usize));
    Ok(strips.collect::<Option<_>>().ok_or("it is cut short")?)
}

/// Each strip is a JPEG image, without the tables that all of them share.
fn colour_scan(file: &[u8], tags: &mut Tags<'_>) -> Result<RgbImage, Error> {
    let (width, height) = tags.dimensions()?;
    let tables = tags.get_tag_u8_vec(Tag::JPEGTables).unwrap_or_default();
    let mut page = RgbImage::new(width, height);
    let mut top = 0;
    for strip in strips(file, tags)? {
        let whole = match tables.strip_suffix(b"\xff\xd9").zip(strip.strip_prefix(b"\xff\xd8")) {
            Some((tables, rest)) => [tables, rest].concat(),
            None => strip.to_vec(),
        };
        let rows = image::load_from_memory_with_format(&whole, ImageFormat::Jpeg)?.into_rgb8();
        imageops::replace(&mut page, &rows, 0, top);
        top += i64::from(rows.height());
    }
    if top < height.into() { Err("some of its lines are missing".into()) } else { Ok(page) }
}

fn fax(file: &[u8], tags: &mut Tags<'_>, compression: u32) -> Result<GrayImage, Error> {
    let (width, height) = tags.dimensions()?;
    let encoding = match compression {
        3 if number(tags, T4_OPTIONS).is_some_and(|options| options & 1 == 1) => EncodingMode::Group3_2D,
        2 | 3 => EncodingMode::Group3_1D,
        _ => EncodingMode::Group4,
    };
    let is_low_bit_first = number(tags, Tag::FillOrder) == Some(2);
    let strip_rows = number(tags, Tag::RowsPerStrip).unwrap_or(height);
    let mut rows = Rows { pixels: Vec::new(), width };
    let mut rows_left = height;
    for strip in strips(file, tags)? {
        if rows_left == 0 {
            break;
        }
        let strip: Vec<u8> =
            strip.iter().map(|byte| if is_low_bit_first { byte.reverse_bits() } else { *byte }).collect();
        let settings = DecodeSettings {
            columns: width,
            rows: strip_rows.clamp(1, rows_left),
            end_of_block: false,
            end_of_line: compression == 3,
            rows_are_byte_aligned: compression == 2,
            encoding,
            strict: false,
            cancel: None,
        };
        hayro_ccitt::decode(&strip, &mut rows, &settings).map_err(|error| error.to_string())?;
        rows_left -= settings.rows;
    }
    let mut page = GrayImage::from_raw(width, height, rows.pixels).ok_or("some of its lines are missing")?;
    if number(tags, Tag::PhotometricInterpretation) == Some(1) {
        imageops::invert(&mut page);
    }
    // At a fax's standard resolution, a dot is twice as tall as it is wide.
    if let (Some(across), Some(down)) = (resolution(tags, Tag::XResolution), resolution(tags, Tag::YResolution))
        && across > 1.5 * down
    {
        page = imageops::resize(&page, width, 2 * height, FilterType::Nearest);
    }
    Ok(page)
}

fn resolution(tags: &mut Tags<'_>, tag: Tag) -> Option<f64> {
    match tags.find_tag(tag).ok()?? {
        Value::Rational(dots, units) => Some(f64::from(dots) / f64::from(units)),
        _ => None,
    }
}
