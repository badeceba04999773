//! The libraries that come from Kubernetes.

use graph_cel::EvalErrorKind::Fatal;

use crate::support::{assert_errors, assert_results};

#[test]
fn regular_expressions_read_as_in_go() {
    assert_results(
        r#"
        ['abc'.matches('^a.c$'), matches('abc', 'x'), 'a12b3'.find('[0-9]+'), 'a'.find('x')] => [true, false, "12", ""]
        ['a12b3'.findAll(r'\d+'), 'a12b3'.findAll(r'\d', 2), 'a'.findAll('x')] => [["12", "3"], ["1", "2"], []]
        ['é'.matches(r'\w'), '٣'.matches(r'\d'), 'é'.matches(r'\p{L}'), 'éa'.find(r'\ba'), 'a-b'.find(r'[\w-]+')] => [false, false, true, "a", "a-b"]
        ['${x}'.find(r'\${x}'), 'aaa'.find('a{2}'), 'a.b'.find(r'\Q.b\E'), '<a'.find(r'\<a')] => ["${x}", "aa", ".b", "<a"]
        ['[&]'.find('[[&&]+'), 'a]'.find('[]a]+'), '1a'.find('[[:alpha:]]'), 'A'.find('(?i)a')] => ["[&", "a]", "a", "A"]
        "#,
    );
    assert_errors(Fatal, "'a'.matches('(') => not a valid regular expression");
}

#[test]
fn urls() {
    assert_results(
        r#"
        cel.bind(u, url('HTTPS://me:pw@Example.com:443/a b/../c#f'), [u.getScheme(), u.getHost(), u.getHostname(), u.getPort(), u.getEscapedPath()]) => ["https", "Example.com:443", "Example.com", "443", "/a%20b/../c"]
        cel.bind(u, url('https://[::1]/a%2Fb'), [u.getHost(), u.getHostname(), u.getPort(), u.getEscapedPath()]) => ["[::1]", "::1", "", "/a%2Fb"]
        url('/p?k=a&k=b+c&e&bad=%zz').getQuery() => {"e": [""], "k": ["a", "b c"]}
        ['/path', 'mailto:a@b', '../rel', 'example.com', 'https://a:b:c/', 'http://a b/', '/%', ''].map(s, isURL(s)) => [true, true, false, false, false, false, false, false]
        url('/a') == url('/a') => true
        "#,
    );
    assert_errors(Fatal, "url('nope') => not an absolute URL");
}

#[test]
fn quantities() {
    assert_results(
        r"
        ['1.3G', '1.3Gi', '-1e3', '+.5', '10K', '1,3G', 'Mi', '', '1.2.3'].map(s, isQuantity(s)) => [true, true, true, true, false, false, true, false, false]
        ['Mi', '-', '.'].map(s, quantity(s).asInteger()) => [0, 0, 0]
        ['50k', '1Gi', '1.5G', '1.5Gi', '2000m', '1E', '-1e3'].map(s, quantity(s).asInteger()) => [50000, 1073741824, 1500000000, 1610612736, 2, 1000000000000000000, -1000]
        ['50k', '1.5G', '500m', '1000m', '1.5Gi', '9999999999999999999999999999999999999G'].map(s, quantity(s).isInteger()) => [true, true, false, false, false, false]
        ['500m', '50.5k', '1e-12', '1.5Ki'].map(s, quantity(s).asApproximateFloat()) => [0.5, 50500, 1e-9, 1536]
        [quantity('50k').add(20).sub(quantity('100k')).sub(-1).asInteger(), quantity('1Ki').add(quantity('1k')).asInteger()] => [-49979, 2024]
        [quantity('-1m').sign(), sign(quantity('0')), quantity('200M').compareTo(quantity('0.2G')), quantity('1e999').compareTo(quantity('1n'))] => [-1, 0, 0, 1]
        [quantity('1G').isLessThan(quantity('1Gi')), quantity('1').isGreaterThan(quantity('1')), quantity('1') == quantity('1000m')] => [true, false, true]
        ",
    );
    assert_errors(
        Fatal,
        "
        quantity('1 Gi') => not a quantity
        quantity('Ei') => not a quantity
        quantity('500m').asInteger() => not an int
        quantity('1e99').add(1) => 38 digits
        quantity('1') => found kubernetes.Quantity
        ",
    );
}

#[test]
fn addresses_and_ranges() {
    assert_results(
        r#"
        ['10.0.0.1', '::1', '010.0.0.1', '::ffff:1.2.3.4', 'fe80::1%eth0', '1.2.3'].map(s, isIP(s)) => [true, true, false, false, false, false]
        [ip('10.0.0.1').family(), ip('::1').family(), string(ip('2001:DB8:0::1')), ip.isCanonical('2001:DB8::1'), ip.isCanonical('::1')] => [4, 6, "2001:db8::1", false, true]
        [ip('127.0.0.9').isLoopback(), ip('::').isUnspecified(), ip('169.254.1.1').isLinkLocalUnicast(), ip('ff02::1').isLinkLocalMulticast(), ip('224.0.1.1').isLinkLocalMulticast()] => [true, true, true, true, false]
        ['192.168.0.1', '255.255.255.255', 'fe80::1', 'ff00::1'].map(s, ip(s).isGlobalUnicast()) => [true, false, false, false]
        ['10.0.0.1/8', '::/0', '10.0.0.0/33', '10.0.0.0/08', '10.0.0.0'].map(s, isCIDR(s)) => [true, true, false, false, false]
        cel.bind(c, cidr('10.1.2.3/16'), [string(c), string(c.masked()), string(c.ip()), c.prefixLength(), c == c.masked()]) => ["10.1.2.3/16", "10.1.0.0/16", "10.1.2.3", 16, false]
        cel.bind(c, cidr('10.1.0.0/16'), [c.containsIP('10.1.9.9'), c.containsIP(ip('::1')), c.containsCIDR('10.1.2.0/24'), c.containsCIDR(cidr('10.0.0.0/8'))]) => [true, false, true, false]
        "#,
    );
    assert_errors(Fatal, "ip('x') => not an IP \n cidr('x') => not a CIDR");
}

#[test]
fn versions() {
    assert_results(
        r"
        [isSemver('1.2.3-rc.1+b'), isSemver('v1.2.3'), isSemver('v1.02', true), isSemver('1.2-rc', true), isSemver('1.2', false)] => [true, false, true, false, false]
        cel.bind(v, semver('v1.02', true), [v.major(), v.minor(), v.patch()]) => [1, 2, 0]
        [semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')), semver('1.10.0').isGreaterThan(semver('1.9.0'))] => [true, true]
        [semver('1.0.0+a').compareTo(semver('1.0.0+b')), semver('1.0.0+a') == semver('1.0.0')] => [0, true]
        ",
    );
    assert_errors(Fatal, "semver('1') => not a semantic version");
}

#[test]
fn unusual_urls_read_as_in_kro() {
    assert_results(
        r#"
        ['http://h#f', 'http://h:80#f', 'http://h/#%zz', 'http://[zz]/', 'http://[1.2.3.4]/', 'http://[::1', 'http://a[b/'].filter(s, isURL(s)) => []
        ['http://a%20b/', 'http://a:1:2/', 'http://u%zz@h', 'http://é@h/'].filter(s, isURL(s)) => []
        ['*', '//a b', 'http:', 'http://h?%zz', 'http://h<>/', 'pg://a:1,b:2/db'].filter(s, !isURL(s)) => []
        ['http://a%C3%A9/', 'http://[fe80::1%25en0]:1/', '//host/p'].map(s, url(s).getHost()) => ["aé", "[fe80::1%en0]:1", "host"]
        ['///a', '*', 'https://h/a#b c'].map(s, url(s).getEscapedPath()) => ["///a", "*", "/a"]
        [url('http://h/a b') == url('HTTP://h/a%20b'), url('/a#b') == url('/a#c'), url('a:b') == url('a:c')] => [true, false, false]
        "#,
    );
    assert_errors(Fatal, "url('http://h#f') => not an absolute URL");
}
