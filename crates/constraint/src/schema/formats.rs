//! The patterns that `format` stands for.

const HEX: &str = "[0-9A-Fa-f]";

/// `None` for a format that is not known.
pub(super) fn pattern(format: &str) -> Option<String> {
    let whole = match format {
        "duration" => duration(),
        "email" => email(),
        "hostname" => hostname(),
        "ipv4" => ipv4(),
        "ipv6" => ipv6(),
        "uri" => uri(),
        "uuid" => format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
        _ => return calendar_pattern(format),
    };
    Some(format!("^({whole})$"))
}

/// Only dates that exist, and no year 0 or 60th second, which the usual date libraries refuse.
pub(super) fn calendar_pattern(format: &str) -> Option<String> {
    const YEAR: &str = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
    const DAY: &str = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    const FOURTH: &str = "(0[48]|[2468][048]|[13579][26])";
    const CLOCK: &str = "([01][0-9]|2[0-3]):[0-5][0-9]";
    let date = format!("({YEAR}-{DAY}|([0-9]{{2}}{FOURTH}|{FOURTH}00)-02-29)");
    let time = format!(r"{CLOCK}:[0-5][0-9](\.[0-9]+)?(Z|[+-]{CLOCK})");
    match format {
        "date" => Some(format!("^{date}$")),
        "time" => Some(format!("^{time}$")),
        "date-time" => Some(format!("^{date}T{time}$")),
        _ => None,
    }
}

/// RFC 3339, appendix A: units come in order, and none is skipped between two others.
fn duration() -> String {
    let units = |[a, b, c]: [char; 3]| format!("[0-9]+({a}([0-9]+{b}([0-9]+{c})?)?|{b}([0-9]+{c})?|{c})");
    let (date, time) = (units(['Y', 'M', 'D']), units(['H', 'M', 'S']));
    format!("P({date}(T{time})?|T{time}|[0-9]+W)")
}

fn email() -> String {
    const ATOM: &str = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
    format!(r"{ATOM}(\.{ATOM})*@({}|\[{}\])", hostname(), ipv4())
}

fn hostname() -> String {
    const LABEL: &str = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
    format!(r"{LABEL}(\.{LABEL})*")
}

fn ipv4() -> String {
    const BYTE: &str = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
    format!(r"{BYTE}(\.{BYTE}){{3}}")
}

/// Eight groups, or fewer around one `::`. An IPv4 address may stand for the last two.
fn ipv6() -> String {
    let (group, ipv4) = (format!("{HEX}{{1,4}}"), ipv4());
    let mut forms = vec![format!("({group}:){{6}}({group}:{group}|{ipv4})")];
    for before in 0..=7_usize {
        let left = vec![group.as_str(); before].join(":");
        forms.push(format!("{left}::"));
        for (last, width) in [(&group, 1), (&ipv4, 2)] {
            let room = 7_usize.checked_sub(before + width);
            forms.extend(room.map(|room| format!("{left}::({group}:){{0,{room}}}{last}")));
        }
    }
    forms.join("|")
}

/// RFC 3986.
fn uri() -> String {
    let char_or = |more: &str| format!("([A-Za-z0-9._~!$&'()*+,;={more}-]|%{HEX}{{2}})");
    let (name, user, segment, path, query) =
        (char_or(""), char_or(":"), char_or(":@"), char_or(":@/"), char_or(":@/?"));
    let authority = format!(r"({user}*@)?({name}*|\[({})\])(:[0-9]*)?", ipv6());
    format!(
        r"[A-Za-z][A-Za-z0-9+.-]*:(//{authority}(/{path}*)?|/?({segment}{path}*)?)(\?{query}*)?(#{query}*)?"
    )
}
