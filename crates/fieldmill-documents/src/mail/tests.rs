//! What reaches a model from mail.

use std::io::{Cursor, Write};

use fieldmill_core::{Failure, ParsedDocument};

use crate::tests::zipped;
use crate::{Format, read_file};

fn single(part: &[u8]) -> Result<ParsedDocument<'static>, Failure> {
    read_file(Format::Mail, &[b"Subject: Hi\n", part].concat())
}

fn multipart(kind: &str, parts: &[&[u8]]) -> Result<ParsedDocument<'static>, Failure> {
    let mut mail = format!("Content-Type: multipart/{kind}; boundary=cut\n").into_bytes();
    for part in parts {
        mail.extend([b"\n--cut\n", *part].concat());
    }
    single(&[&mail, &b"\n--cut--"[..]].concat())
}

#[test]
fn a_body_is_read_in_its_real_character_set() {
    for part in [
        &b"Content-Type: text/plain; charset=windows-1252\n\nGr\xfc\xdfe, 80 \x80"[..],
        b"Content-Type: text/html\n\n<meta charset=windows-1252><p>Gr\xfc\xdfe, 80 \x80",
        "Content-Type: text/plain; charset=us-ascii\n\nGrüße, 80 €".as_bytes(),
        "Content-Type: text/plain; charset=iso-8859-1\n\nGrüße, 80 €".as_bytes(),
        b"Content-Transfer-Encoding: quoted-printable\n\nGr=C3=BC=C3=9Fe, 80 =E2=82=AC",
    ] {
        assert_eq!(single(part).unwrap().text, "Subject: Hi\n\nGrüße, 80 €\n");
    }
}

#[test]
fn mail_that_programs_write_carelessly_is_read_as_a_mail_program_shows_it() {
    let text = |part: &[u8]| single(part).unwrap().text.replace("Subject: Hi\n\n", "");
    assert_eq!(text(b"Content-Transfer-Encoding: quoted-printable\n\nTotal = 80 =E2=82=AC"), "Total = 80 €\n");
    assert_eq!(text(b"Content-Type: text/plain; charset=cp932\n\n\x90\xbf\x8b\x81"), "請求\n");
    let invoice = b"Content-Type: application/xml\n\n<?xml version='1.0' encoding='ISO-8859-1'?><a>M\xfcller</a>";
    assert!(multipart("mixed", &[b"\nSee this.", invoice]).unwrap().text.contains("Müller"));

    let mailbox = b"From a@example.com Thu Mar  4 10:30:00 2027\nSubject: Hi\n\nDue 980.\n\nFrom now on\nTerms: net\n";
    let parsed = read_file(Format::Mailbox, mailbox).unwrap();
    assert!(parsed.text.ends_with("Due 980.\n\nFrom now on\nTerms: net\n"), "{}", parsed.text);
}

#[test]
fn a_body_that_does_not_decode_is_an_error() {
    for (part, cause) in [
        (&b"\nGr\xfc\xdfe"[..], "names no other character set"),
        (b"Content-Type: text/plain; charset=utf-8\n\nGr\xfc\xdfe", "not valid utf-8"),
        (b"Content-Type: text/plain; charset=x-unknown\n\nGr\xfc\xdfe", "x-unknown"),
        (b"Content-Transfer-Encoding: base64\n\nPay 980 now, please!", "not valid base64"),
        (b"Content-Type: text/html\nContent-Transfer-Encoding: base64\n\n<p>Pay!", "not valid base64"),
    ] {
        for read in [single(part), multipart("mixed", &[part])] {
            assert!(read.as_ref().is_err_and(|failure| failure.message.contains(cause)), "{cause}: {read:?}");
        }
    }
    let unmarked: Vec<u8> = "Subject: Hi\n\nPay".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(read_file(Format::Mail, &unmarked).is_err());
}

#[test]
fn neither_version_of_a_body_hides_what_the_other_says() {
    let body = |plain: &str, html: &str| {
        let parts = [format!("\n{plain}"), format!("Content-Type: text/html\n\n{html}")];
        multipart("alternative", &[parts[0].as_bytes(), parts[1].as_bytes()])
            .unwrap()
            .text
            .replace("Subject: Hi\n\n", "")
    };
    assert_eq!(
        body("Pay <https://pay.example/1>", "<a href='https://pay.example/1'>Pay</a>"),
        "[Pay](https://pay.example/1)\n"
    );
    assert_eq!(body("Due 980", "<p>"), "Due 980\n");
    assert_eq!(body("Due 980\nAnn Lee", "<b>Ann Lee</b>"), "Due 980\nAnn Lee\n");
    assert_eq!(
        body("Due 980\nAnn", "<p>Ann, Sales"),
        "Ann, Sales\n\n[Only the plain-text version has these lines.]\nDue 980\n"
    );
}

#[test]
fn attachments_are_read_in_their_own_formats_and_a_damaged_one_is_listed() {
    let attached = |name: &str, bytes: &[u8]| {
        let head =
            format!("Content-Type: application/octet-stream\nContent-Disposition: attachment; filename={name}\n\n");
        [head.as_bytes(), bytes].concat()
    };
    let parts: [&[u8]; 5] = [
        b"\nSee these.",
        b"Content-Type: text/html\nContent-Disposition: attachment\n\n<meta charset=windows-1252>M\xfcller",
        b"Content-Type: text/csv\nContent-Disposition: attachment; filename=a.csv\n\nM\xfcller",
        &attached("torn.pdf", b"%PDF-1.4 torn"),
        &attached("more.zip", &zipped(&[("note.txt", b"Packed away")])),
    ];
    let parsed = multipart("mixed", &parts).unwrap();
    assert!(parsed.text.contains("Müller") && parsed.text.contains("Packed away"), "{}", parsed.text);
    assert_eq!(parsed.unread, ["a.csv", "torn.pdf"]);
}

#[test]
fn an_outlook_message_is_read_in_its_code_page_with_the_messages_inside_it() {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let cyrillic = [&[0; 32][..], &[3, 0, 0xfd, 0x3f, 0, 0, 0, 0], &1251u64.to_le_bytes()].concat();
    let (first, inner) = ("__attach_version1.0_#00000000", "__attach_version1.0_#00000001/__substg1.0_3701000D");
    for folder in [first, inner] {
        file.create_storage_all(folder).unwrap();
    }
    for (path, bytes) in [
        ("__properties_version1.0".to_owned(), cyrillic),
        ("__substg1.0_0037001F".to_owned(), wide("Order")),
        ("__substg1.0_1000001E".to_owned(), b"\xd1\xf2\xf3\xeb".to_vec()),
        (format!("{first}/__substg1.0_3707001F"), wide("note.txt")),
        (format!("{first}/__substg1.0_37010102"), b"Attached".to_vec()),
        (format!("{inner}/__properties_version1.0"), vec![0; 24]),
        (format!("{inner}/__substg1.0_1000001F"), wide("Forwarded")),
    ] {
        file.create_stream(path).unwrap().write_all(&bytes).unwrap();
    }
    let bytes = file.into_inner().into_inner();
    let text = read_file(Format::of("a.msg", None, &bytes), &bytes).unwrap().text;
    assert_eq!(text, "Subject: Order\n\nСтул\n\nAttachment: note.txt\nAttached\nAttachment: unnamed\n\nForwarded\n");
}

#[test]
fn flowed_lines_are_joined_again() {
    let mail =
        b"Subject: Sum\r\nContent-Type: text/plain; format=flowed; delsp=yes\r\n\r\nPay 12 \r\n500 now\r\nThanks";
    assert!(crate::read_file(crate::Format::Mail, mail).unwrap().text.contains("Pay 12500 now\nThanks"));
}
