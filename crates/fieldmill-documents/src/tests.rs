//! What reaches a model from each kind of file.

use std::io::{Cursor, Write};

use fieldmill_core::{Failure, Material};
use pdf_extract::{Document, Object, Stream, dictionary};

use crate::{Format, read_file};

/// One page that may draw the picture `/Picture`, and the form `/Form`, which writes "100".
fn read_pdf(program: Stream) -> Result<Material<'static>, Failure> {
    let mut document = Document::with_version("1.7");
    let font = dictionary! {"Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica"};
    let picture = Stream::new(dictionary! {"Subtype" => "Image", "Width" => 100, "Height" => 100}, Vec::new());
    let form = Stream::new(dictionary! {"Subtype" => "Form"}, b"BT /F 12 Tf (100) Tj ET".to_vec());
    let drawn = dictionary! {"Picture" => document.add_object(picture), "Form" => document.add_object(form)};
    let resources = dictionary! {"Font" => dictionary! {"F" => document.add_object(font)}, "XObject" => drawn};
    let (tree, contents, bounds) =
        (document.new_object_id(), document.add_object(program), [0, 0, 600, 800].map(Object::from).to_vec());
    let page = document.add_object(dictionary! {"Type" => "Page", "Parent" => tree, "MediaBox" => bounds, "Resources" => resources, "Contents" => contents});
    document.set_object(tree, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1});
    let root = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    document.trailer.set("Root", root);
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    read_file(Format::Pdf, &bytes)
}

fn plain(program: &str) -> Stream {
    Stream::new(dictionary! {}, program.into())
}

#[test]
fn every_way_of_placing_text_in_a_pdf_is_read_in_its_place() {
    for (program, text) in [
        (r#"BT /F 12 Tf 14 TL 50 700 Td (one) Tj (two) ' 0 0 (three) " ET"#, "one\ntwo\nthree"),
        ("BT /F 12 Tf 50 700 Td (one) Tj\n% remark\n\n0 -14 Td (two) Tj ET", "one\ntwo"),
        ("BT /F 12 Tf 50 700 Td (Net:) Tj 0 -20 Td (Tax:) Tj ET q 1 0 0 1 200 700 cm /Form Do Q", "Net:\t100\nTax:"),
        ("BT /F 12 Tf 50 700 Td (Total 500) Tj /F 7 Tf 4 Ts (1) Tj ET", "Total 500^1"),
    ] {
        assert_eq!(read_pdf(plain(program)).unwrap().text.trim(), text);
    }
}

#[test]
fn a_pdf_page_is_never_passed_on_in_part() {
    let footer = "BT /F 8 Tf 20 20 Td (This copy was archived, and is as good as the paper.) Tj ET\n".repeat(9);
    let with_picture =
        |height: u32| read_pdf(plain(&format!("q 600 0 0 {height} 0 90 cm /Picture Do Q {footer}"))).unwrap();
    assert_eq!(
        [with_picture(700).scans.len(), with_picture(300).unread.len(), with_picture(50).unread.len()],
        [1, 1, 0]
    );
    assert_eq!(read_pdf(plain(&format!("{footer} ) {footer}"))).unwrap().scans.len(), 1);
    let mut cut = plain(&footer);
    cut.compress().unwrap();
    cut.set_content(cut.content[..cut.content.len() - 9].to_vec());
    assert!(read_pdf(cut).unwrap_err().message.contains("some of page 1 is missing"));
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
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let body = format!("<w:p>{}</w:p>{row}", runs.concat());
    for (name, content) in [("word/document.xml", &*body), ("word/afchunk.html", "<p>More"), ("word/comments.xml", "")]
    {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    let material = read_file(Format::Docx, &archive.finish().unwrap().into_inner()).unwrap();
    assert_eq!(
        (&*material.text, &material.unread[..]),
        ("~~500~~450^2 [x] \n| a| | b| \nMore", &["word/comments.xml".to_owned()][..])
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
        ("<table><tr><td rowspan=2>Mon<td>10<tr><td><img alt=none></table>", "| Mon | 10 |\n| Mon | none |"),
    ] {
        assert_eq!(read_file(Format::Html, html.as_bytes()).unwrap().text.trim(), markdown);
    }
}

#[test]
fn mail_keeps_its_links_its_plain_body_and_its_attachments_own_encodings() {
    let mail = |kind: &str, parts: &[&[u8]]| {
        let head = format!("Subject: Hi\nContent-Type: multipart/{kind}; boundary=cut\n").into_bytes();
        let parts = parts.iter().flat_map(|part| [&b"\n--cut\n"[..], part]);
        read_file(
            Format::Mail,
            &[&head[..]].into_iter().chain(parts).chain([&b"\n--cut--"[..]]).collect::<Vec<_>>().concat(),
        )
        .unwrap()
    };
    let html =
        |body: &str| mail("alternative", &[b"\nDue 980", format!("Content-Type: text/html\n\n{body}").as_bytes()]).text;
    assert!(
        html("<a href='https://pay.example/1'>Pay</a>").contains("[Pay](https://pay.example/1)")
            && html("<p>").contains("Due 980")
    );
    let attached = mail(
        "mixed",
        &[
            b"\nSee these.",
            b"Content-Type: text/html\nContent-Disposition: attachment\n\n<meta charset=windows-1252>M\xfcller",
            b"Content-Type: text/csv\nContent-Disposition: attachment; filename=a.csv\n\nM\xfcller",
        ],
    );
    assert!(attached.text.contains("Müller") && attached.unread == ["a.csv"], "{}", attached.text);
}
