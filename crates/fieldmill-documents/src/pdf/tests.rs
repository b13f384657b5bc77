//! What reaches a model from PDFs: those that Chromium and LibreOffice wrote, and some that are drawn here.

use fieldmill_core::{Failure, ParsedDocument};
use lopdf::{Dictionary, Document, Object, Stream, dictionary};

use crate::tests::fixture;
use crate::{Format, read_file};

/// One page that may draw the picture `/Picture`, and the form `/Form`, which writes "100".
/// The font `/F` is Helvetica. `/Odd` has the same glyphs, but does not say which text they stand for.
fn read_annotated(program: Stream, annotations: Vec<Dictionary>) -> Result<ParsedDocument<'static>, Failure> {
    let mut document = Document::with_version("1.7");
    let font = dictionary! {"Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica"};
    let unmapped = "begincmap 1 begincodespacerange <00> <ff> endcodespacerange 1 beginbfrange <21> <7e> <e121> endbfrange endcmap";
    let mut odd = font.clone();
    odd.set("ToUnicode", document.add_object(plain(unmapped)));
    let fonts = dictionary! {"F" => document.add_object(font), "Odd" => document.add_object(odd)};
    let picture = dictionary! {"Subtype" => "Image", "Width" => 100, "Height" => 100, "ColorSpace" => "DeviceGray", "BitsPerComponent" => 8};
    let bounds = [0, 0, 600, 800].map(Object::from).to_vec();
    let form =
        Stream::new(dictionary! {"Subtype" => "Form", "BBox" => bounds.clone()}, b"BT /F 12 Tf (100) Tj ET".to_vec());
    let drawn = dictionary! {"Picture" => document.add_object(Stream::new(picture, vec![0; 10_000])), "Form" => document.add_object(form)};
    let (tree, contents) = (document.new_object_id(), document.add_object(program));
    let page = document.add_object(dictionary! {
        "Type" => "Page", "Parent" => tree, "MediaBox" => bounds, "Contents" => contents,
        "Resources" => dictionary! {"Font" => fonts, "XObject" => drawn},
        "Annots" => annotations.into_iter().map(Object::from).collect::<Vec<_>>(),
    });
    document.set_object(tree, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1});
    let root = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    document.trailer.set("Root", root);
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    read_file(Format::Pdf, &bytes)
}

fn read_pdf(program: Stream) -> Result<ParsedDocument<'static>, Failure> {
    read_annotated(program, Vec::new())
}

fn plain(program: &str) -> Stream {
    Stream::new(dictionary! {}, program.into())
}

/// Draws each piece of text at its own place, in the order given.
fn drawn(pieces: &[(i32, i32, &str)]) -> String {
    pieces.iter().map(|(x, y, text)| format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n")).collect()
}

fn text_of(program: &str) -> String {
    read_pdf(plain(program)).unwrap().text.trim_end().to_owned()
}

#[test]
fn every_way_of_placing_text_is_read_in_its_place() {
    for (program, text) in [
        (r#"BT /F 12 Tf 14 TL 50 700 Td (one) Tj (two) ' 0 0 (three) " ET"#, "one\ntwo\nthree"),
        ("BT /F 12 Tf 50 700 Td (one) Tj\n% remark\n\n0 -14 Td (two) Tj ET", "one\ntwo"),
        ("BT /F 12 Tf 50 700 Td (one) Tj ) 0 -14 Td (two) Tj ET", "one\ntwo"),
        ("BT /F 12 Tf 50 700 Td (Net:) Tj 0 -20 Td (Tax:) Tj ET q 1 0 0 1 200 700 cm /Form Do Q", "Net:\t100\nTax:"),
        ("BT /F 12 Tf 50 700 Td (Total 500) Tj /F 7 Tf 4 Ts (1) Tj ET", "Total 500^1"),
        ("BT /F 12 Tf 0 1 -1 0 300 100 Tm (turned on its side) Tj ET", "turned on its side"),
        ("BT /F 12 Tf 3 Tc 50 700 Td (INVOICE 77) Tj ET", "INVOICE 77"),
        ("BT /F 12 Tf 50 700 Td [(M) -100 (\\310) 433 (uller)] TJ ET", "Müller"),
        ("BT /F 12 Tf 50 700 Td (shown) Tj 900 0 Td (off the page) Tj ET", "shown"),
    ] {
        assert_eq!(text_of(program), text);
    }
}

#[test]
fn a_value_drawn_before_its_label_is_read_after_it() {
    let pieces = [(200, 680, "3 May"), (200, 700, "4711"), (50, 700, "Invoice no:"), (50, 681, "Date:")];
    assert_eq!(text_of(&drawn(&pieces)), "Invoice no:\t4711\nDate:\t3 May");
}

#[test]
fn overprinted_bold_is_read_once_and_doubled_letters_stay() {
    let twice = "BT /F 10 Tf 50 700 Td (Bill 1100) Tj 0.3 0 Td (Bill 1100) Tj ET";
    let by_letter = "BT /F 10 Tf 50 700 Td [(1) 530 (1) 26 (1) 530 (1) 26 (0) 530 (0)] TJ ET";
    assert_eq!([text_of(twice), text_of(by_letter)], ["Bill 1100", "110"]);
}

#[test]
fn a_table_keeps_its_empty_tight_and_wrapped_cells_also_over_the_page() {
    let text = fixture("statement.pdf").text;
    let expected = "STATEMENT
Reference INV-2027-00871, efficient office staff, first floor1
Date|Details|Paid out|Paid in|Balance
2 March|Opening balance|||1,000.00
3 March|Rent for the workshop and the yard behind it|250.00||750.00
4 March|Refund||250.00|1,000.00
5 March|Timber, screws and glue for the stools that were ordered in the winter|80.10||919.90
Item|Note from the store|Count
Oak stool with a turned seat and three legs|One leg is scratched, so it is sold at a discount|2
Bench||11
North|South|West
1,204.50|3,310.25|9,001.00
2,118.00||8,640.75
7,450.10|6,002.30|1,999.99

Date|Details|Paid out|Paid in|Balance
6 March|Nails|9.90||910.00
7 March|Sale||90.00|1,000.00

8 March|Sale||40.00|1,040.00
9 March|Sale||60.00|1,100.00";
    assert_eq!(text.trim_end().replace('\t', "|"), expected);
}

#[test]
fn rows_of_text_that_are_set_close_are_not_taken_for_a_wrapped_cell() {
    let rows =
        [["Ann Lee", "Sales", "Leeds"], ["Bo Wu", "", "York"], ["", "Stores", "Hull"], ["Cy Roe", "Sales", "Bath"]];
    let cells = rows.iter().zip(0..).flat_map(|(row, line)| {
        row.iter().zip(0..).map(move |(text, column)| (50 + 100 * column, 700 - 12 * line, *text))
    });
    assert_eq!(text_of(&drawn(&cells.collect::<Vec<_>>())), rows.map(|row| row.join("\t")).join("\n"));
}

#[test]
fn a_table_that_is_drawn_cell_by_cell_has_its_rows_as_they_are_drawn() {
    let pieces = [
        (50, 700, "Item"),
        (200, 700, "State"),
        (300, 700, "Sum"),
        (50, 688, "Oak"),
        (50, 676, "Stool"),
        (200, 688, "Part"),
        (200, 676, "Paid"),
        (300, 688, "40.00"),
        (50, 664, "Paid in advance by card"),
        (50, 652, "Still to pay"),
        (300, 652, "15.00"),
    ];
    let expected = "Item|State|Sum\nOak Stool|Part Paid|40.00\nPaid in advance by card\nStill to pay||15.00";
    assert_eq!(text_of(&drawn(&pieces)).replace('\t', "|"), expected);
}

#[test]
fn numbers_that_are_set_to_the_right_stay_whole_and_under_headers_that_are_set_to_the_left() {
    let pieces = [
        (50, 700, "Item"),
        (150, 700, "Out"),
        (300, 700, "In"),
        (50, 685, "Rent"),
        (269, 685, "900"),
        (50, 670, "Wages"),
        (241, 670, "1 649 692"),
        (425, 670, "12"),
        (50, 655, "Sales"),
        (275, 655, "40"),
        (419, 655, "700"),
    ];
    assert_eq!(text_of(&drawn(&pieces)).replace('\t', "|"), "Item|Out|In\nRent|900\nWages|1 649 692|12\nSales|40|700");
}

#[test]
fn text_that_is_corrected_struck_out_or_written_on_a_dotted_line_reads_as_it_is_seen() {
    let (total, patch) = (drawn(&[(50, 700, "Total 500")]), "1 g 74 697 30 12 re f 0 g\n");
    assert_eq!(text_of(&format!("{total}{patch}{}", drawn(&[(75, 700, "450")]))), "Total 450");
    assert_eq!(text_of(&format!("{total}75 703 m 92 703 l S")), "Total ~~500~~");
    let redline = format!("{}75 703 m 92 703 l S", drawn(&[(50, 700, "Total 500700")]));
    for turn in ["1 0 0 1 0 0", "0 1 -1 0 800 0", "-1 0 0 -1 600 800", "0 -1 1 0 -300 800"] {
        assert_eq!(text_of(&format!("{turn} cm {redline}")), "Total ~~500~~700");
    }
    assert_eq!(text_of(&format!("{total}0 703 m 600 703 l S")), "Total 500");
    assert!(text_of(&drawn(&[(50, 700, "...................."), (50, 700, "12.50")])).contains("12.50"));
}

#[test]
fn remarks_that_are_not_read_are_listed() {
    let note = dictionary! {"Subtype" => "Text", "Rect" => [0, 0, 20, 20].map(Object::from).to_vec()};
    let parsed = read_annotated(plain(&drawn(&[(50, 700, "Total 500")])), vec![note]).unwrap();
    assert_eq!(parsed.unread, ["a note, a pen stroke or a file on page 1"]);
    let boxed = read_pdf(plain(&format!("{}36 699 10 10 re S", drawn(&[(50, 700, "Cash")])))).unwrap();
    assert_eq!(boxed.unread, ["any ticks in the boxes on page 1"]);
}

#[test]
fn columns_of_prose_are_not_interleaved() {
    let source = include_str!("../../fixtures/sources/columns.html");
    let prose = source.split_once("<div>").unwrap().1.replace("</div>", "");
    let text = fixture("columns.pdf").text;
    assert_eq!(text.split_whitespace().skip(2).collect::<Vec<_>>(), prose.split_whitespace().collect::<Vec<_>>());
}

#[test]
fn hebrew_and_arabic_are_in_reading_order() {
    let text = fixture("scripts.pdf").text;
    let expected = [
        "חשבונית מספר 2041 (מקור) של נגרות הגליל",
        "פריט\tכמות\tמחיר",
        "שולחן אלון\t\t1,250.50",
        "فاتورة من شركة الأمل للأثاث بمبلغ 1250 ريال",
        "رقم الطلب AB-77 فقط",
        "هاتف المكتب +966 11 234 5678",
        "The supplier is נגרות הגליל in Haifa.",
        "Overprinted total 1100",
    ];
    assert_eq!(text.lines().filter(|line| !line.is_empty()).collect::<Vec<_>>(), expected);
}

#[test]
fn a_form_s_values_stand_beside_their_printed_labels() {
    let widget = |kind: &str, (x, y): (i32, i32), value: Object| {
        let place = [x, y - 4, x + if kind == "Btn" { 12 } else { 150 }, y + 12].map(Object::from).to_vec();
        dictionary! {"Subtype" => "Widget", "FT" => kind, "T" => Object::string_literal("Text1"), "Rect" => place, "V" => value}
    };
    let mut choice = widget("Ch", (150, 640), Object::string_literal("de"));
    choice.set("Opt", vec![Object::from(["de", "Germany"].map(Object::string_literal).to_vec())]);
    let widgets = vec![
        widget("Tx", (150, 670), Object::string_literal("Alder\rCo")),
        widget("Tx", (150, 700), Object::string_literal(b"M\xfcller".to_vec())),
        choice,
        widget("Btn", (50, 580), "Yes".into()),
        widget("Btn", (50, 560), "Off".into()),
    ];
    let labels =
        [(50, 700, "Applicant"), (50, 670, "Payee"), (50, 640, "Country"), (66, 580, "Urgent"), (66, 560, "Insured")];
    let text = read_annotated(plain(&drawn(&labels)), widgets).unwrap().text.replace('\t', " ");
    assert_eq!(text.trim_end(), "Applicant Müller\nPayee Alder Co\nCountry Germany\n[x] Urgent\n[ ] Insured");
}

#[test]
fn each_word_has_its_box() {
    let parsed = read_pdf(plain(&drawn(&[(60, 720, "Total"), (300, 400, "12.50")]))).unwrap();
    let boxes = parsed.words.iter().map(|word| {
        let edges = [word.left * 600.0, word.top * 800.0, word.right * 600.0, word.bottom * 800.0];
        (&parsed.text[word.bytes.start as usize..word.bytes.end as usize], edges.map(|edge| edge.round() as i32))
    });
    assert_eq!(boxes.collect::<Vec<_>>(), [("Total", [60, 72, 82, 82]), ("12.50", [300, 392, 325, 402])]);
}

#[test]
fn a_page_with_glyphs_of_no_known_text_is_attached() {
    let line = "BT /F 10 Tf 50 700 Td (This line is long enough that one sign is a small share of it all:) Tj";
    let read = |rest: &str| read_pdf(plain(&format!("{line} {rest} ET"))).unwrap();
    let garbled = read("/Odd 10 Tf 0 -20 Td (Total 500) Tj");
    assert_eq!((garbled.scans.len(), garbled.text.contains("This line")), (1, false));
    let lacks_sign = read("/Odd 10 Tf ( $) Tj /F 10 Tf ( 500) Tj");
    assert_eq!((lacks_sign.scans.len(), lacks_sign.text.contains("500")), (1, true));
    let bulleted = read("/Odd 10 Tf 0 -20 Td (*) Tj /F 10 Tf ( Oak) Tj");
    assert_eq!((bulleted.scans.len(), bulleted.unread), (0, vec!["a bullet or an icon on page 1".to_owned()]));
}

#[test]
fn a_page_is_never_passed_on_in_part() {
    let footer = drawn(&[(20, 20, "This copy was archived, and is as good as the paper.")]);
    let with_picture =
        |height: u32| read_pdf(plain(&format!("q 600 0 0 {height} 0 90 cm /Picture Do Q {footer}"))).unwrap();
    assert_eq!(
        [with_picture(700).scans.len(), with_picture(300).unread.len(), with_picture(50).unread.len()],
        [1, 1, 0]
    );
    let mut cut = plain(&footer.repeat(9));
    cut.compress().unwrap();
    cut.set_content(cut.content[..cut.content.len() - 9].to_vec());
    assert!(read_pdf(cut).unwrap_err().message.contains("some of page 1 is missing"));
}
