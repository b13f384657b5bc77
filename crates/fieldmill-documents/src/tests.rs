//! What reaches a model from each kind of file.

use std::io::{Cursor, Write};
use std::path::Path;

use fieldmill_core::{ErrorTag, Failure, ParsedDocument, Scan};

use crate::{Format, read_file};

pub(crate) fn fixture_bytes(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)).unwrap()
}

fn read(name: &str, bytes: &[u8]) -> Result<ParsedDocument<'static>, Failure> {
    read_file(Format::of(name, None, bytes), bytes)
}

pub(crate) fn fixture(name: &str) -> ParsedDocument<'static> {
    read(name, &fixture_bytes(name)).unwrap()
}

pub(crate) fn zipped(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn one_letter_reads_the_same_in_every_format_whatever_its_name() {
    let expected = [
        "Letterhead of the Müller joinery",
        "Order PO_77*2 follows [our terms](https://example.com/terms).",
        "4. Delivery",
        "(a) by road",
        "(b) by rail",
        "5. Payment of 500[^1]",
        "| Oak | Stool | 40.00 |",
        "| Oak | | 90.00 |",
        "[^1]: Before tax.",
    ];
    for name in ["letter.docx", "letter.doc", "letter.odt", "letter.rtf"] {
        let text = fixture(name).text;
        let mut lines: Vec<String> =
            text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        lines.sort_by_key(|line| !line.starts_with("Letterhead"));
        assert_eq!(lines, expected, "{name}");
        assert_eq!(read("attachment.doc", &fixture_bytes(name)).unwrap().text, text, "{name}");
    }
}

#[test]
fn a_workbook_and_a_presentation_are_one_document_each() {
    for name in ["loans.xlsx", "loans.xls", "loans.ods"] {
        let expected = "| id | region | rate |\n| INV-0042 | North | 7.5% |\n| INV-0043 | North | 10.0% |\n";
        assert_eq!(fixture(name).text, expected, "{name}");
    }
    assert_eq!(fixture("slides.pptx").text, "Plan for the spring\nSell 40 stools\n");
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    for name in ["letter.docx", "letter.doc", "letter.odt", "loans.xls", "slides.pptx", "statement.pdf"] {
        let bytes = fixture_bytes(name);
        assert_eq!(read(name, &bytes[..bytes.len() / 3]).unwrap_err().tag, ErrorTag::DocumentError, "{name}");
    }
}

#[test]
fn an_archive_gives_each_file_that_can_be_read_and_lists_the_others() {
    let inner = zipped(&[("note.txt", b"Deep inside")]);
    let files: [(&str, &[u8]); 4] = [
        ("a.rtf", &fixture_bytes("letter.rtf")),
        ("b.pdf", b"%PDF-1.4 torn"),
        ("c.zip", &inner),
        ("__MACOSX/._a.rtf", b"\0"),
    ];
    let parsed = read("all.zip", &zipped(&files)).unwrap();
    assert!(["File: a.rtf", "by rail", "Deep inside"].iter().all(|text| parsed.text.contains(text)), "{}", parsed.text);
    assert_eq!(parsed.unread, ["b.pdf"]);
    assert!(read("all.zip", &zipped(&files[1..2])).is_err() && read("plan.pages", &inner).is_err());
    let nested = (0..20).fold(inner, |inner, _| zipped(&[("in.zip", &inner)]));
    assert_eq!(read("all.zip", &nested).unwrap_err().tag, ErrorTag::DocumentTooLargeError);
}

#[test]
fn each_page_of_a_tiff_and_a_bitmap_become_images_that_a_model_takes() {
    let mut tiff = Cursor::new(Vec::new());
    let mut encoder = tiff::encoder::TiffEncoder::new(&mut tiff).unwrap();
    for shade in [10, 200] {
        encoder.write_image::<tiff::encoder::colortype::Gray8>(4, 2, &[shade; 8]).unwrap();
    }
    let mut bitmap = Cursor::new(Vec::new());
    image::GrayImage::from_pixel(4, 2, [90].into()).write_to(&mut bitmap, image::ImageFormat::Bmp).unwrap();
    let shades = |name: &str, bytes: &[u8]| {
        let scans = read(name, bytes).unwrap().scans;
        let decoded = |scan: &Scan| image::load_from_memory_with_format(&scan.bytes, image::ImageFormat::Png).unwrap();
        scans.iter().map(|scan| decoded(scan).into_luma8()[(0, 0)][0]).collect::<Vec<_>>()
    };
    assert_eq!([shades("fax.tif", tiff.get_ref()), shades("scan.bmp", bitmap.get_ref())], [vec![10, 200], vec![90]]);
}

#[test]
fn a_fax_gives_the_same_picture_however_it_is_compressed() {
    let scans = fixture("fax.tif").scans;
    let pages: Vec<_> = scans.iter().map(|scan| image::load_from_memory(&scan.bytes).unwrap().into_luma8()).collect();
    assert!(pages.len() == 5 && pages[0].contains(&0) && pages.iter().all(|page| *page == pages[0]));
}

#[test]
fn a_colour_scan_keeps_its_colours_in_every_strip() {
    let page = image::load_from_memory(&fixture("colour.tif").scans[0].bytes).unwrap().into_rgb8();
    assert!(page.dimensions() == (32, 48) && page.pixels().all(|pixel| pixel[0] > 190 && pixel[1] < 40));
}

#[test]
fn what_a_workbook_holds_beside_its_cells_is_listed() {
    for name in ["remarks.xlsx", "remarks.xls", "remarks.ods"] {
        let unread = fixture(name).unread.join("; ");
        assert!(["comments", "text boxes", "struck out"].iter().all(|kind| unread.contains(kind)), "{name}: {unread}");
    }
    for name in ["loans.xlsx", "loans.xls", "loans.ods"] {
        assert_eq!(fixture(name).unread, [""; 0], "{name}");
    }
}

#[test]
fn deleted_hidden_and_raised_digits_never_join_a_number() {
    for name in ["edits.doc", "edits.odt", "edits.rtf"] {
        assert_eq!(
            fixture(name).text.replace("~~500~~", ""),
            "Fee 450\nRent 900^1\nDeposit 70~~8~~\nStools\t12\t500.00\nDose 5 μg\n",
            "{name}"
        );
    }
    let symbol = br#"{\rtf1 5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol"}{\fldrslt\f3}}g}"#;
    assert_eq!(read("a.rtf", symbol).unwrap().text, "5 μg\n");
    let form = read("a.rtf", br"{\rtf1 Paid {\field{\*\fldinst FORMCHECKBOX}{\fldrslt}}}").unwrap();
    assert!(form.unread[0].starts_with("checkboxes"));
}

#[test]
fn word_s_equations_and_greek_letters_keep_their_meaning() {
    let half = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>";
    let dose = "<w:r><w:rPr><w:rFonts w:ascii='Symbol'/></w:rPr><w:t> 5 m</w:t></w:r><w:r><w:t>g </w:t>\
        <w:sym w:font='Symbol' w:char='F0B1'/></w:r>";
    assert_eq!(word_text(&format!("<w:p>{half}{dose}</w:p>"), &[]).text, "(1)/(2) 5 μg ±\n");
}

fn word_text(body: &str, others: &[(&str, &str)]) -> ParsedDocument<'static> {
    let files: Vec<_> =
        [("word/document.xml", body)].iter().chain(others).map(|(name, xml)| (*name, xml.as_bytes())).collect();
    read("a.docx", &zipped(&files)).unwrap()
}

#[test]
fn word_s_form_fields_and_links_say_what_they_show() {
    let field = |data: &str, instruction: &str, result: &str| {
        format!(
            "<w:p><w:r><w:fldChar w:fldCharType='begin'><w:ffData>{data}</w:ffData></w:fldChar></w:r>\
             <w:r><w:instrText>{instruction}</w:instrText></w:r><w:r><w:fldChar w:fldCharType='separate'/></w:r>\
             <w:r><w:t>{result}</w:t></w:r><w:r><w:fldChar w:fldCharType='end'/></w:r></w:p>"
        )
    };
    let entries = "<w:listEntry w:val='Net 30'/><w:listEntry w:val='Cash &amp; carry'/>";
    for (xml, shown) in [
        (field("<w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>", "FORMCHECKBOX", ""), "[x]"),
        (field("<w:checkBox><w:default w:val='1'/><w:checked w:val='0'/></w:checkBox>", "FORMCHECKBOX", ""), "[ ]"),
        (field("<w:checkBox><w:default w:val='1'/></w:checkBox>", "FORMCHECKBOX", ""), "[x]"),
        (field(&format!("<w:ddList><w:result w:val='1'/>{entries}</w:ddList>"), "FORMDROPDOWN", ""), "Cash & carry"),
        (field(&format!("<w:ddList>{entries}</w:ddList>"), "FORMDROPDOWN", ""), "Net 30"),
        (field("", r#" HYPERLINK "https://example.com/?a=1&amp;b=2" "#, "Pay"), "[Pay](https://example.com/?a=1&b=2)"),
        (field("", r#" HYPERLINK \l "top" "#, "Up"), "Up"),
    ] {
        assert_eq!(word_text(&xml, &[]).text.trim(), shown);
    }
}

#[test]
fn word_s_clauses_are_numbered_through_their_styles_and_restart_where_told() {
    let level = |index: u8, pattern: &str| {
        format!(
            "<w:lvl w:ilvl='{index}'><w:start w:val='1'/><w:numFmt w:val='decimal'/><w:lvlText w:val='{pattern}'/></w:lvl>"
        )
    };
    let numbering = format!(
        "<w:abstractNum w:abstractNumId='0'>{}{}</w:abstractNum><w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num>\
         <w:num w:numId='2'><w:abstractNumId w:val='0'/><w:lvlOverride w:ilvl='0'><w:startOverride w:val='7'/></w:lvlOverride></w:num>",
        level(0, "§ %1"),
        level(1, "%1.%2"),
    );
    let styles = "<w:style w:styleId='Title'><w:numPr><w:numId w:val='1'/></w:numPr></w:style>\
        <w:style w:styleId='Clause'><w:basedOn w:val='Title'/><w:numPr><w:ilvl w:val='1'/></w:numPr></w:style>";
    let paragraph = |(style, list): (&str, &str)| {
        format!("<w:p><w:pPr><w:pStyle w:val='{style}'/>{list}</w:pPr><w:r><w:t>a</w:t></w:r></w:p>")
    };
    let (restarted, unnumbered) =
        ("<w:numPr><w:numId w:val='2'/></w:numPr>", "<w:numPr><w:numId w:val='0'/></w:numPr>");
    let body = [
        ("Title", ""),
        ("Clause", ""),
        ("Clause", ""),
        ("Title", ""),
        ("Clause", ""),
        ("Title", unnumbered),
        ("Title", restarted),
    ];
    let text =
        word_text(&body.map(paragraph).concat(), &[("word/numbering.xml", &numbering), ("word/styles.xml", styles)])
            .text;
    assert_eq!(text, "§ 1 a\n1.1 a\n1.2 a\n§ 2 a\n2.1 a\na\n§ 7 a\n");
}

#[test]
fn word_s_looks_boxes_and_merged_cells_keep_their_meaning() {
    let run = |look: &str, text: &str| format!("<w:r><w:rPr>{look}</w:rPr><w:t>{text}</w:t></w:r>");
    let runs = [
        run("<w:strike/>", "500"),
        run("<w:strike w:val='0'/>", "450"),
        run("<w:vanish/>", "0"),
        run("<w:vertAlign w:val='superscript'/>", "2"),
        "<w:r><w:sym w:char='F0FE'/></w:r>".into(),
    ];
    let row = format!(
        "<w:tr><w:tc><w:tcPr><w:gridSpan w:val='2'/></w:tcPr>{}</w:tc><w:tc>{}</w:tc></w:tr>",
        run("", "a"),
        run("", "b")
    );
    let body = format!("<w:p>{}</w:p><w:tbl>{row}</w:tbl>", runs.concat());
    let parsed = word_text(&body, &[("word/afchunk.html", "<p>More"), ("word/comments.xml", "")]);
    assert_eq!(
        (&*parsed.text, &parsed.unread[..]),
        ("~~500~~450^2 [x] \n| a | | b |\nMore", &["word/comments.xml".to_owned()][..])
    );
}

#[test]
fn a_page_s_numbers_answers_and_columns_survive_as_markdown() {
    for (html, markdown) in [
        ("<p>Dose 10<sup>12</sup><p>$19<sup>99</sup>", "Dose 10^12\n\n$19.99"),
        (
            "<ul><li>120.00- <li><p>AB- </ul><ol start=7><li>Notice<li>Fees</ol>",
            "- 120.00-\n- AB-\n\n7. Notice\n8. Fees",
        ),
        ("<span style='text-decoration:line-through'>500</span>4<span hidden>0</span>", "~~500~~4 0"),
        (
            "<input type=radio>Yes<input type=radio checked>No<select><option>A<option selected>B",
            "[ ] Yes [x] No\nA\n[x] B",
        ),
        (
            "<p>Now 5<blockquote><p>Send 50<blockquote>How many?</blockquote></blockquote>",
            "Now 5\n\n> Send 50\n>\n> > How many?",
        ),
        ("<div>Now 5</div><div id=divRplyFwdMsg>From: Ann</div><div>Send 50</div>", "Now 5\n\n> From: Ann\n> Send 50"),
        (
            "<table><tr><td>a<td>b<td rowspan=2>c<tr><td>d<tr><td>e<td>f<td>g</table>",
            "| a | b | c |\n| d | | c |\n| e | f | g |",
        ),
        ("<table><tr><td rowspan=2>Mon<td>10<tr><td><img alt=none></table>", "| Mon | 10 |\n| Mon | none |"),
    ] {
        assert_eq!(read_file(Format::Html, html.as_bytes()).unwrap().text.trim(), markdown);
    }
}
