//! Small documents, written byte by byte.

/// One page for each entry: its lines, or with `None` only a picture, as a scanner leaves it.
pub fn pdf(pages: &[Option<Vec<String>>]) -> Vec<u8> {
    let stream =
        |keys: &str, content: &str| format!("<< {keys} /Length {} >>\nstream\n{content}\nendstream", content.len());
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 5 + 2 * page)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".to_owned(),
        stream(
            "/Type /XObject /Subtype /Image /Width 800 /Height 800 /ColorSpace /DeviceGray /BitsPerComponent 1",
            &"U".repeat(80_000),
        ),
    ];
    for page in pages {
        let (resources, content) = match page {
            Some(lines) => (
                "/Font << /F 3 0 R >>",
                format!(
                    "BT /F 10 Tf 14 TL 50 780 Td {} ET",
                    lines.iter().flat_map(|line| ["(", line, ") Tj T* "]).collect::<String>()
                ),
            ),
            None => ("/XObject << /I 4 0 R >>", "q 595 0 0 842 0 0 cm /I Do Q".to_owned()),
        };
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << {resources} >> /Contents {} 0 R >>",
            objects.len() + 2
        ));
        objects.push(stream("", &content));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let size = objects.len() + 1;
    format!("{file}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len())
        .into_bytes()
}

pub fn text_page(text: &str) -> Option<Vec<String>> {
    Some(text.lines().map(str::to_owned).collect())
}
