apiVersion: kro.run/v1
kind: Outer
metadata:
  name: scalars
spec:
  any:
    plain: [yes, No, y, OFF, oN, 0644, 0o17, 0x1F, -0b11, 089, 1_000, +1, 1e3, 1.0, .5, 1.10, 1:30, 2001-01-01, 1e999, 0x, inf, -inf, 1.2.3]
    quoted: ["yes", "n", "0644", "1e3", "1_0", "~", "", "null", ".inf", "1:30", "2001-01-01", "64Mi", "=", "-", "- a", "a: b", "a #b", "a:", " a", "*a", "$a", "é😀"]
    lines: ["a\nb", "a\n\n  b\n", "a\nb\n\n", " a\nb", "a \nb", "a\r\nb", "a\n\tb", "a\n---\nb", "a\u0085b\u2028\x7f", "\n"]
    tagged: [!!str 1, !!int "2", !!binary aGk=]
    empty: [{}, [], [[]], [[1, 2], [{a: 1, b: [2]}]]]
    base: &base {a: 1, b: 1}
    merged: {a: 2, <<: [*base, {b: 3, c: 3}], c: 4}
    keys: {on: 1, 010: 2, "no": 3, "": 4}
    twice: 1
    twice: 2
