use fieldmill_core::{Document, MAX_DOCUMENT_BYTES};

use super::*;

/// Each row of a directory that holds `files`, as `id=text` or its error.
fn rows(files: &[(&str, &[u8])]) -> Vec<String> {
    rows_with(InputOptions::default(), files)
}

fn with_columns(columns: Columns) -> InputOptions {
    InputOptions { columns, ..InputOptions::default() }
}

fn rows_with(options: InputOptions, files: &[(&str, &[u8])]) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    let (input, mut rows) = (Input::new(&[directory.path().into()], "e", options, None).unwrap(), Vec::new());
    let describe = |row| match row {
        InputRow::Job { job, .. } => {
            let text = match job.document {
                Document::Content(text) => text,
                Document::Input(json) => json.text().into(),
                Document::File(file) => format!("{} of {} bytes", file.name, file.data.len()),
                other => format!("{other:?}"),
            };
            let version = job.subject.version.map(|version| format!("@{version}")).unwrap_or_default();
            format!(
                "{}{version}={text}{}",
                job.subject.id,
                job.subject.metadata.as_ref().map_or("", |metadata| metadata.text())
            )
        }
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
    let long = format!("{{\"content\":\"{}\"}}", "x".repeat(MAX_DOCUMENT_BYTES));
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
        ("c.pdf", b"%PDF"),
        ("d.json", b"[\n{\"id\": 1, \"content\": \"x\"},\n\"y\"]"),
    ]);
    assert_eq!(rows[..4], ["a=plain", "b/note.txt=one\ntwo", "c.pdf=c.pdf of 4 bytes", "1=x"]);
    assert!(rows[4].ends_with("=y") && rows.len() == 5, "{rows:?}");
}

#[test]
fn a_table_as_people_save_it_gives_the_same_jobs() {
    let clean = "id,content,note\n007,\"Zoë, \"\"hi\"\"\nthere\",x\n2,b,\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let with = |mark: &str| clean.replace(", ", "¤").replace(',', mark).replace('¤', ", ");
    let forms = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        with(";"),
        with("\t"),
        format!("sep=;\n{}", with(";")),
        format!("Tickets, June\n\n,,\n{clean},,\n\n"),
        clean.replace("id,content", " ID , Content"),
        clean.replace("note\n", "note,,\n").replace("x\n", "x,,\n"),
    ];
    let zipped = zstd::encode_all(clean.as_bytes(), 1).unwrap();
    let files =
        forms.map(|text| ("in.csv", text.into_bytes())).into_iter().chain([("in.CSV", utf16), ("in.csv.zst", zipped)]);
    for (name, bytes) in files {
        assert_eq!(rows(&[(name, &bytes)]), ["007=Zoë, \"hi\"\nthere", "2=b"], "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn columns_are_chosen_by_name_and_a_row_without_a_content_column_is_the_input() {
    let columns = |content: &str| {
        with_columns(Columns {
            id: Some("key".into()),
            content: vec![content.into()],
            keep: vec!["team".into()],
            ..Columns::default()
        })
    };
    let files: [(&str, &[u8]); 2] =
        [("a.csv", b"Key,Body,Team\n1,hi,red"), ("b.jsonl", br#"{"KEY": 2, "body": "ho", "team": 5}"#)];
    assert_eq!(rows_with(columns("body"), &files), [r#"1=hi{"team":"red"}"#, r#"2=ho{"team":5}"#]);
    assert!(rows_with(columns("text"), &files[..1])[0].contains("no column `text`; expected one of Key, Body, Team"));
    assert_eq!(rows(&[("a.csv", b"ID;subject\n1;hi")]), [r#"1={"id":"1","subject":"hi"}"#]);
}

#[test]
fn a_broken_table_row_is_named_and_never_taken_for_a_document() {
    let rows = rows(&[("in.csv", b"id,content\n1,one, two\n2,caf\xe9\n3,fine\n4,\"never closed\n5,five\n")]);
    let expected =
        ["in.csv:2: the row has 3 cells", "in.csv:3: not UTF-8", "3=fine", "in.csv: a quote on line 5 is never closed"];
    assert!(rows.len() == 4 && rows.iter().zip(expected).all(|(row, expected)| row.starts_with(expected)), "{rows:?}");
}

#[test]
fn a_value_is_never_taken_for_the_header_and_a_doubtful_title_is_named() {
    let count = |text: &str| rows(&[("in.csv", text.as_bytes())]).iter().filter(|row| row.contains('=')).count();
    assert_eq!(count("name,state,note\nAnn,WA,one\nCy,ID,content is\nDee,CA,four"), 3);
    assert_eq!(count("review\nGood; fast\nBad; slow\nFine; ok"), 3);
    assert_eq!(count("ticket,content\nT1,Thanks\nT2,Thanks"), 2);
    assert_eq!(rows(&[("in.csv", b"Report,Tickets\nID,4711\n\nid,content\n1,one")]), ["1=one"]);
    assert!(rows(&[("in.csv", b"Customers,June,\nname,state,note\nAnn,WA,one")])[0].contains("a title or the header"));
    let twins = rows(&[("in.csv", b"ticket,content\nT1,Thanks\nT2,Thanks")]);
    assert_ne!(twins[0], twins[1]);
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    let tabbed = rows(&[("in.tsv", b"id\tcontent\n1\t\"Best ever, he said\n2\tthe 27\" screen\n3\t\"Great\" one")]);
    assert_eq!(tabbed, ["1=\"Best ever, he said", "2=the 27\" screen", "3=\"Great\" one"]);
    let with_commas = rows(&[("in.csv", b"id,content\n0,fine\n1,\"broken\n2,second\n3,\"third\"\n")]);
    assert!(with_commas.len() == 2 && with_commas[1].contains("a quote on line 3"), "{with_commas:?}");
}

#[test]
fn a_workbook_s_cells_read_as_they_are_shown_and_no_like_sheet_is_passed_over() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, ["id", "content"]).unwrap();
    for (row, (number, code)) in (1..).zip([(8.5 / 24.0, "hh:mm"), (26.0 / 24.0, "[h]:mm"), (2134.0, "00000")]) {
        sheet
            .write_with_format(row, 0, row, &format("000"))
            .unwrap()
            .write_with_format(row, 1, number, &format(code))
            .unwrap();
    }
    workbook.add_worksheet().write_row(0, 0, ["id", "Contents"]).unwrap();
    workbook.add_worksheet().write_row(0, 0, ["team", "lead"]).unwrap();
    let rows = rows(&[("in.xlsx", &workbook.save_to_buffer().unwrap())]);
    assert!(rows[0].starts_with("in.xlsx:Sheet2: it has the columns"), "{rows:?}");
    assert_eq!(rows[1..], ["001=08:30:00", "002=26:00:00", "003=02134"]);
}

#[test]
fn parquet_cells_read_as_they_were_meant() {
    use ::parquet::data_type::{ByteArrayType, DataType, FloatType, Int64Type};
    use ::parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};

    fn add<T: DataType>(group: &mut SerializedRowGroupWriter<'_, Vec<u8>>, value: T::T) {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<T>().write_batch(&[value], None, None).unwrap();
        column.close().unwrap();
    }
    let schema = "message m { required binary id; required float price; required int64 at (TIMESTAMP(NANOS, true)); }";
    let schema = ::parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    add::<ByteArrayType>(&mut group, "a".into());
    add::<FloatType>(&mut group, 19.99);
    add::<Int64Type>(&mut group, 86_400_000_000_000);
    group.close().unwrap();
    assert_eq!(
        rows(&[("in.parquet", &writer.into_inner().unwrap())]),
        [r#"a={"id":"a","price":19.99,"at":"1970-01-02T00:00:00Z"}"#]
    );
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../fieldmill-documents/fixtures").join(name)).unwrap()
}

#[test]
fn every_format_of_workbook_gives_cells_as_shown_and_a_merged_cell_in_each_row() {
    for name in ["loans.xlsx", "loans.xls", "loans.ods"] {
        let expected = [
            r#"INV-0042={"id":"INV-0042","region":"North","rate":"7.5%"}"#,
            r#"INV-0043={"id":"INV-0043","region":"North","rate":"10.0%"}"#,
        ];
        assert_eq!(rows(&[(name, &fixture(name))]), expected);
        let whole = rows_with(InputOptions { whole_files: true, ..InputOptions::default() }, &[(name, &fixture(name))]);
        assert!(whole.len() == 1 && whole[0].starts_with(&format!("{name}={name} of")), "{whole:?}");
    }
}

fn format(code: &str) -> rust_xlsxwriter::Format {
    rust_xlsxwriter::Format::new().set_num_format(code)
}

#[test]
fn a_number_is_rounded_as_a_spreadsheet_does_and_never_loses_its_sign() {
    let cases = [
        (1.005, "0.00", "1.01"),
        (2500.0, "#,##0,", "3"),
        (-12.0, "0.00;[Red]0.00", "-12.00"),
        (-12.0, "0;(0)", "(12)"),
    ];
    for (number, code, shown) in cases {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let sheet = workbook.add_worksheet().write_row(0, 0, ["id", "content"]).unwrap();
        sheet.write(1, 0, "a").unwrap().write_with_format(1, 1, number, &format(code)).unwrap();
        let bytes = workbook.save_to_buffer().unwrap();
        assert_eq!(rows(&[("in.xlsx", &bytes)]), [format!("a={shown}")]);
        // The reader of the other formats goes by a file's content.
        assert_eq!(rows(&[("in.xls", &bytes)]), [format!("a={shown}")]);
    }
}

#[test]
fn rows_that_are_shown_alike_are_still_different_jobs() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, ["id", "content"]).unwrap();
    sheet.merge_range(1, 0, 2, 0, "A", &format("@")).unwrap().write_column(1, 1, ["one", "two"]).unwrap();
    for (row, number) in [(3, 1.001), (4, 1.002)] {
        sheet.write_with_format(row, 1, number, &format("0.0")).unwrap();
        sheet.write_with_format(row + 2, 0, number, &format("0")).unwrap().write(row + 2, 1, "same").unwrap();
    }
    let bytes = workbook.save_to_buffer().unwrap();
    for name in ["in.xlsx", "in.xls"] {
        let rows = rows(&[(name, &bytes)]);
        let ids: std::collections::HashSet<_> = rows.iter().map(|row| row.split_once('=').unwrap().0).collect();
        assert!(ids.len() == 6 && rows[1].starts_with("A:") && rows[4] == "1.001=same", "{rows:?}");
    }
}

/// The documents of a CSV file, or its errors.
fn documents(header_rows: Option<u8>, text: &str) -> Vec<String> {
    let rows = rows_with(InputOptions { header_rows, ..InputOptions::default() }, &[("in.csv", text.as_bytes())]);
    rows.iter().map(|row| row.split_once('=').map_or(&**row, |(_, document)| document).to_owned()).collect()
}

#[test]
fn a_header_of_two_rows_names_each_column_by_both() {
    let expected = [r#"{"Region":"North","Plan Units":"1","Plan Sum":"2","Real Units":"3","Real Sum":"4"}"#];
    for header in [
        "Region,Plan,,Real,\n,Units,Sum,Units,Sum",
        ",Plan,,Real,\nRegion,Units,Sum,Units,Sum",
        "Sales of June\nRegion,Plan,Plan,Real,Real\n,Units,Sum,Units,Sum",
    ] {
        assert_eq!(documents(None, &format!("{header}\nNorth,1,2,3,4")), expected, "{header}");
    }
    assert!(documents(None, "ref,name,,city\n,Ann,Smith,Oslo\nB,Bo,Lee,Rome")[0].contains("--header-rows 1 or 2"));
    let of_words = documents(None, "Team,Lead,,Deputy,\n,First,Last,First,Last\nRed,Ann,Lee,Bo,Wu");
    assert!(of_words.len() == 1 && of_words[0].contains(r#""Deputy Last":"Wu""#), "{of_words:?}");
    let with_units = "Item,Weight,Price\n,kg,EUR\nStool,4,40";
    assert!(documents(None, with_units)[0].contains("--header-rows 1 or 2"));
    assert_eq!(documents(Some(2), with_units), [r#"{"Item":"Stool","Weight kg":"4","Price EUR":"40"}"#]);
}

#[test]
fn no_record_is_taken_for_a_title_and_no_preamble_for_a_header() {
    for last in ["", "\nDee,late"] {
        let read = documents(None, &format!("Name,Note\nAnn,hi\nBo,lost\nCy,torn,see,the,photo{last}"));
        assert_eq!(read[..2], [r#"{"Name":"Ann","Note":"hi"}"#, r#"{"Name":"Bo","Note":"lost"}"#]);
        assert!(read[2].contains("the row has 5 cells"), "{read:?}");
    }
    let statement = "Account:,12345678\nPeriod:,January\n\nDate,Payee,Amount\n2027-01-01,Acme,-5.00";
    assert_eq!(documents(None, statement), [r#"{"Date":"2027-01-01","Payee":"Acme","Amount":"-5.00"}"#]);
    assert!(documents(None, "Time,Mass\ns,kg\n1,1.5\n2,2.5")[0].contains("--header-rows 1 or 2"));
    for header_rows in [None, Some(2)] {
        let read = documents(header_rows, ",Billing,,Shipping,\nName,Street,City,Road,Town\nAnn,Elm,Oslo,Oak,Rome");
        assert!(read.len() == 1 && read[0].contains(r#""Shipping Town":"Rome""#), "{read:?}");
    }
}

#[test]
fn a_missing_header_is_named_and_a_header_of_numbers_is_not_doubted() {
    for text in [
        "2027-03-04,Coffee,3.50\n2027-03-05,Rent,900",
        "T-1,lost card\nT-2,late parcel",
        "2026,lost card\n2027,late parcel",
        "Ann,5 March 2027\nBo,12 January 2027",
        "Ann,12 kg\nBo,7 kg",
        "a3f9c1de,lost\n9bc01f2e,late",
        "ham,See you at the station\nspam,You have won a prize",
        "T-1001,lost card\nT-1002,late parcel",
        "Ann,ann@example.com\nBo,bo@example.com",
        "Ann,paid\nBo,open\nCy,paid",
        "My card was charged twice\nThe parcel never came to me",
    ] {
        let refused = documents(None, text);
        assert!(refused.len() == 1 && refused[0].contains("header seems to be missing"), "{refused:?}");
        assert_eq!(documents(Some(0), text).len(), text.lines().count());
    }
    for text in [
        "region,2026,2027\nNorth,10,12",
        "item,1,2,3\nStool,4,5,6",
        "style,36,38,40\nCoat,4,9,2",
        "name,Vegan\nAnn,Vegan\nBo,",
        "name,Q1,2027-01\nAnn,A1,5",
    ] {
        assert!(documents(None, text)[0].starts_with('{'), "{text}");
    }
}

#[test]
fn a_row_that_only_points_to_a_page_is_fetched_or_refused_and_never_read_as_text() {
    let shops: (&str, &[u8]) = ("in.csv", b"id,url,vendor\n1,https://shop.example/a,Acme Tools");
    let as_json: (&str, &[u8]) = ("in.jsonl", br#"{"id":1,"url":"https://shop.example/a","vendor":"Acme Tools"}"#);
    for file in [shops, as_json] {
        assert!(rows(&[file])[0].contains("to fetch it, give --keep vendor"));
        let kept = rows_with(with_columns(Columns { keep: vec!["vendor".into()], ..Columns::default() }), &[file]);
        assert_eq!(kept, [r#"1=Url("https://shop.example/a"){"vendor":"Acme Tools"}"#]);
    }
    let titled = rows(&[("in.csv", b"id,Product URL,title\n1,https://shop.example/a,Oak stool with three legs")]);
    assert!(titled[0].contains("call the column `url` and give --keep title"), "{titled:?}");
    let tickets =
        rows(&[("in.csv", b"id,url,body\n1,https://a.example,I was charged twice\n2,https://a.example,Help")]);
    assert!(tickets.len() == 2 && tickets[1].starts_with("2={"), "{tickets:?}");
}

#[test]
fn kept_columns_are_never_in_the_document_which_may_have_several_columns() {
    let file: (&str, &[u8]) = ("in.csv", b"id,subject,\"body, in full\",salary\n1,Hi,Text,90");
    let read = |content: &[&str]| {
        let content = content.iter().map(|name| (*name).to_owned()).collect();
        rows_with(with_columns(Columns { content, keep: vec!["salary".into()], ..Columns::default() }), &[file])
            .remove(0)
    };
    assert_eq!(read(&[]), r#"1={"id":"1","subject":"Hi","body, in full":"Text"}{"salary":"90"}"#);
    assert_eq!(read(&["subject,id"]), r#"1={"subject":"Hi","id":"1"}{"salary":"90"}"#);
    assert_eq!(read(&["subject", "body, in full"]), r#"1={"subject":"Hi","body, in full":"Text"}{"salary":"90"}"#);
}

#[test]
fn rows_and_files_can_be_given_a_version() {
    let files: [(&str, &[u8]); 2] = [("a.csv", b"id,content,Version\n1,one,2\n2,two,"), ("b.txt", b"three")];
    assert_eq!(rows(&files), ["1@2=one", "2=two", "b.txt=three"]);
    let labelled = InputOptions { version: Some("june".into()), ..InputOptions::default() };
    assert_eq!(rows_with(labelled, &files), ["1@2=one", "2@june=two", "b.txt@june=three"]);
}

#[test]
fn text_is_read_in_the_encoding_that_is_given() {
    let files: [(&str, &[u8]); 3] = [
        ("a.csv", b"id,content\n1,\x93\xfa\x96\x7b\n2,\x81"),
        ("b.txt", b"\x93\xfa"),
        ("c.txt", "\u{feff}é".as_bytes()),
    ];
    let read = rows_with(InputOptions { encoding: Some(encoding_rs::SHIFT_JIS), ..InputOptions::default() }, &files);
    assert_eq!(read, ["1=日本", "a.csv:3: not Shift_JIS text: give another --encoding", "b.txt=日", "c.txt=é"]);
    assert!(rows(&files[1..2])[0].contains("--encoding"));
}

#[test]
fn an_archive_and_a_mailbox_give_a_job_for_each_document() {
    let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    let members: [(&str, &[u8]); 5] = [
        ("b/note.txt", b"one"),
        ("a.mbox", b"From a\nSubject: 1\n\n>From here\nFrom b\nSubject: 2\n"),
        ("loans.xlsx", &fixture("loans.xlsx")),
        ("torn.xls", b"torn"),
        ("__MACOSX/._note.txt", b"x"),
    ];
    for (name, bytes) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        io::Write::write_all(&mut archive, bytes).unwrap();
    }
    let rows = rows(&[("in.zip", &archive.finish().unwrap().into_inner())]);
    let starts = [
        "in.zip/a.mbox:1=",
        "in.zip/a.mbox:2=",
        "in.zip/b/note.txt=one",
        "INV-0042=",
        "INV-0043=",
        "in.zip/torn.xls: the file is damaged",
    ];
    assert!(
        rows.len() == starts.len() && rows.iter().zip(starts).all(|(row, start)| row.starts_with(start)),
        "{rows:?}"
    );
}
