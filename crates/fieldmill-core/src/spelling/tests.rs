use super::*;

#[test]
fn a_number_has_only_the_readings_that_its_grouping_allows() {
    for (text, point, comma) in [
        ("1.299,00 €", None, Some("1299")),
        ("$1,299.50", Some("1299.5"), None),
        ("1,299", Some("1299"), Some("1.299")),
        ("0,125", None, Some("0.125")),
        ("12 345,60", None, Some("12345.6")),
        ("1'200", Some("1200"), Some("1200")),
        ("1,23,456", Some("123456"), None),
        ("1.2.3", None, None),
        ("007", Some("7"), Some("7")),
        ("at .750", Some("0.75"), None),
        ("S/.99", Some("99"), Some("99")),
        ("1.5e-3 g", Some("0.0015"), None),
        ("No.75", Some("75"), Some("75")),
        ("١٬٢٥٠٫٥", Some("1250.5"), None),
        ("१२५०", Some("1250"), Some("1250")),
    ] {
        let found = find_numbers(&AsciiDigits::new(text).text).next().unwrap();
        assert_eq!(
            (found.with_decimal_point.as_deref(), found.with_decimal_comma.as_deref()),
            (point, comma),
            "{text}"
        );
    }
}

#[test]
fn a_sign_is_seen_wherever_it_stands_and_a_hyphen_is_no_sign() {
    let sign = |text: &str| find_numbers(text).last().unwrap().sign;
    for text in [
        "-6",
        "Due: -$6.45",
        "$-6.45",
        "-kr 6,45",
        "kr -6,45",
        "-R$ 2,00",
        "–12,50 €",
        "− 5",
        "45.50-",
        "3.00 -4.00",
        "-Rs.500",
        "△500",
        "余额-45.00元",
        "-Fr. 12.50",
        "12,50- €",
        "{\"due\":-5}",
    ] {
        assert_eq!(sign(text), Sign::Negative, "{text}");
    }
    for text in ["6", "+6", "SKU-123", "10-20", "10.50-20.50", "50,- €", "(5.00, 6.50 paid)", "a 5-day week", "10%-20%"]
    {
        assert_eq!(sign(text), Sign::Positive, "{text}");
    }
    for text in [
        "- 12,50 €",
        "Lamp - $12",
        "(45.50)",
        "($45.50)",
        "45.50 CR",
        "▲500",
        "Discount-5.00",
        "¥12,800-",
        "Amount:-500",
    ] {
        assert_eq!(sign(text), Sign::Unclear, "{text}");
    }
}

#[test]
fn a_number_is_exact_only_if_it_keeps_every_digit() {
    for (text, exact) in [
        ("12.50", Some("12.5")),
        ("-1.5e3", Some("-1500")),
        ("0.000001234", Some("1.234e-6")),
        ("18446744073709551615", Some("18446744073709551615")),
        ("12345678901234567.89", None),
        ("0.1234567890123456789", None),
        ("1,5", None),
        ("", None),
    ] {
        assert_eq!(exact_number(text).map(|number| number.to_string()).as_deref(), exact, "{text}");
    }
}

fn date_in(tag: &str, text: &str) -> Option<String> {
    let dates = find_dates(&AsciiDigits::new(text).text);
    dates.first()?.in_locale(Locale::of(tag).as_deref()).map(|date| date.to_string())
}

#[test]
fn a_date_is_read_in_its_locale_s_order_calendar_and_language() {
    for (tag, text) in [
        ("", "on 2027-03-04T10:00:00Z"),
        ("", "2027年3月4日"),
        ("", "4.3.2027"),
        ("", "den 4. März 2027,"),
        ("", "March 4th, 2027"),
        ("", "4 de marzo de 2027"),
        ("", "March the 4th, 2027"),
        ("", "Thu Mar  4 10:30:00 UTC 2027"),
        ("", "04-Mar-27"),
        ("", "04MAR2027"),
        ("", "4 марта 2027"),
        ("de", "4. Mrz. 2027"),
        ("de", "04.03.27"),
        ("en-US", "3/4/27"),
        ("en_GB", "04/03/2027"),
        ("en-PH", "03/04/2027"),
        ("ja", "27/03/04"),
        ("ko", "27. 3. 4."),
        ("ko", "2027년 3월 4일"),
        ("hu", "2027. március 4."),
        ("vi", "ngày 04 tháng 03 năm 2027"),
        ("th", "04/03/2570"),
        ("th", "4 มี.ค. 2570"),
        ("th", "04/03/2027"),
        ("fa", "۱۴۰۵/۱۲/۱۳"),
        ("he", "4 במרץ 2027"),
        ("tr", "4 Mart 2027"),
    ] {
        assert_eq!(date_in(tag, text).as_deref(), Some("2027-03-04"), "{tag} {text}");
    }
    let listopad = ["hr", "pl", ""].map(|tag| date_in(tag, "4 listopada 2027"));
    assert_eq!(listopad, [Some("2027-10-04".into()), Some("2027-11-04".into()), None]);
    assert_eq!(date_in("tr", "4 ARALIK 2027").as_deref(), Some("2027-12-04"));
    assert_eq!(date_in("", "12.31.2026").as_deref(), Some("2026-12-31"));
    assert_eq!(date_in("", "12/31/26").as_deref(), Some("2026-12-31"));
}

#[test]
fn a_date_with_several_readings_or_none_is_not_read() {
    for (tag, text) in [
        ("en", "03/04/2027"),
        ("xx", "03/04/2027"),
        ("ja", "03/04/2027"),
        ("", "27/03/04"),
        ("en-GB", "04/03/2570"),
        ("ar", "1448/09/25"),
        ("th", "04/03/70"),
        ("ja", "令和10年3月4日"),
        ("zh-TW", "116/03/04"),
        ("zh-TW", "99/03/04"),
        ("ne", "2083-11-20"),
        ("en-US", "03.04.2027"),
        ("de", "04.03.65"),
        ("", "4 boxes 2027"),
        ("", "31.02.2027"),
        ("fr", "4 jui 2027"),
        ("de", "10.10.10.10"),
    ] {
        assert_eq!(date_in(tag, text), None, "{tag} {text}");
    }
}

#[test]
fn a_currency_s_sign_gives_its_code_only_where_the_locale_leaves_one() {
    let code = |sign: &str, tag: &str| CurrencyMark::of(sign)?.code(Locale::of(tag).as_deref());
    let known =
        [("€", ""), ("£", "de"), ("$", "en-CA"), ("kr", "sv"), ("kr.", "da"), ("¥", "ja"), ("Rp", "en"), ("zł", "")];
    assert_eq!(
        known.map(|(sign, tag)| code(sign, tag).unwrap()),
        ["EUR", "GBP", "CAD", "SEK", "DKK", "JPY", "IDR", "PLN"]
    );
    assert_eq!([code("$", "en"), code("kr", "en-US"), code("¥", "")], [None; 3]);
}
