use std::time::{Duration, SystemTime};

use tower_toolcall::{Classify, Error, ErrorKind::*};

fn classify(status: u16, headers: &[(&str, &str)]) -> Result<(), Error> {
    let response = http::Response::builder().status(status);
    let response = headers.iter().fold(response, |response, (name, value)| response.header(*name, value.as_bytes()));
    response.body(()).unwrap().classify().map(drop)
}

fn wait(headers: &[(&str, &str)]) -> Option<Duration> {
    classify(503, headers).unwrap_err().retry_after()
}

#[test]
fn only_a_2xx_is_a_success() {
    for status in 100..=999 {
        assert_eq!(classify(status, &[]).is_ok(), status / 100 == 2, "{status}");
    }
}

#[test]
fn each_status_has_its_kind() {
    let table = [
        (Denied, &[401, 403][..]),
        (QuotaExhausted, &[402]),
        (NotFound, &[404, 410]),
        (RateLimited, &[429]),
        (Transient, &[408, 425, 500, 502, 503, 504, 529]),
        (UpstreamError, &[101, 301, 304, 400, 409, 422, 501, 999]),
    ];
    for (kind, statuses) in table {
        for &status in statuses {
            assert_eq!(classify(status, &[]).unwrap_err().kind(), kind, "{status}");
        }
    }
}

#[test]
fn retry_after_is_read_as_seconds() {
    for (text, milliseconds) in [("5", 5000), ("0", 0), ("1.5", 1500), (" 007 ", 7000)] {
        assert_eq!(wait(&[("retry-after", text)]), Some(Duration::from_millis(milliseconds)), "{text}");
    }
}

#[test]
fn milliseconds_come_first_if_they_can_be_read() {
    assert_eq!(wait(&[("retry-after", "5"), ("retry-after-ms", "250")]), Some(Duration::from_millis(250)));
    assert_eq!(wait(&[("retry-after", "5"), ("retry-after-ms", "soon")]), Some(Duration::from_secs(5)));
}

#[test]
fn a_date_is_measured_against_the_servers_clock() {
    let date = ("date", "Tue, 02 Jan 2001 10:00:00 GMT");
    for text in ["Tue, 02 Jan 2001 10:00:07 GMT", "Tuesday, 02-Jan-01 10:00:07 GMT", "Tue Jan  2 10:00:07 2001"] {
        assert_eq!(wait(&[("retry-after", text), date]), Some(Duration::from_secs(7)), "{text}");
    }
    assert_eq!(wait(&[("retry-after", "Tue, 02 Jan 2001 09:00:00 GMT"), date]), Some(Duration::ZERO));
}

#[test]
fn without_the_servers_clock_a_date_is_measured_against_ours() {
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let seconds = wait(&[("retry-after", &in_an_hour), ("date", "today")]).unwrap().as_secs();
    assert!((3500..=3600).contains(&seconds), "{seconds}");
    assert_eq!(wait(&[("retry-after", "Tue, 02 Jan 2001 10:00:00 GMT")]), Some(Duration::ZERO));
}

#[test]
fn junk_is_no_wait() {
    for text in ["", "soon", "-1", "-0.5", "NaN", "inf", "1e3", ".", "1.2.3", "5 s", "５", "Tue, 32 Jan 2001"] {
        assert_eq!(wait(&[("retry-after", text), ("retry-after-ms", text)]), None, "{text}");
    }
}

#[test]
fn a_huge_wait_stays_long_and_can_be_added_to_the_clock() {
    for name in ["retry-after", "retry-after-ms"] {
        for zeros in [18, 30, 400] {
            let wait = wait(&[(name, &format!("1{}", "0".repeat(zeros)))]).unwrap();
            assert!(wait > Duration::from_secs(365 * 24 * 3600));
            assert!(std::time::Instant::now().checked_add(wait).is_some());
        }
    }
}

#[test]
fn a_failure_that_is_not_retryable_has_no_wait() {
    assert_eq!(classify(404, &[("retry-after", "5")]).unwrap_err().retry_after(), None);
}
