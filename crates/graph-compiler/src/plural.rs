//! Plurals of kinds. A CRD's name holds its plural, so these equal kro's (flect 1.0.3), mistakes included.
//!
//! A table entry is `singular:plural`, or one word that stays as it is.

/// Kinds that match as a whole.
const WORDS: &str = "
    adieus alias:aliases axis:axes dice die:dice eia:eias formulae lice louse:lice octopi ox:oxen oxen ssh:sshs
    tia:tias";

/// Endings. The longest that matches decides; with none, `s` is added.
const ENDINGS: &str = "
    adieu:adieux adieux agenda:agendas aircraft alumna:alumnae alumnae alumni alumnus:alumni ano:anos anta
    antum:anta apex:apices appendix:appendices ata atum:ata ay:ays bacilli bacillus:bacilli basis:bases beef bison
    bra brum:bra buffalo:buffaloes bula:bulae bulae bureau:bureaus bureaus cacti cactus:cacti ch:ches child:children
    children cocci coccus:cocci codex:codices corpora corpus:corpora cra crisis:crises criterion:criteria crum:cra
    cta ctum:cta curriculum:curriculums da deer differentia:differentiae differentiae dula:bulae dum:da dwarf:dwarfs
    ea eaf:eaves eau:eaux eaux ela ellipsis:ellipses elum:ela enta entum:enta equipment erna ernum:erna eta etum:eta
    eum:ea ey:eys ez:ezzes fabliau:fabliaux fabliaux fe:ves feet fish foci focus:foci foot:feet formula:formulas
    ganglion:ganglia geese genera genesis:geneses genus:genera gna gnosis:gnoses gnum:gna goose:geese graffiti hedra
    hedron:hedra helix:helices human:humans ia iasis:iases ila ilum:ila ima imum:ima index:indices information
    io:ios ita itum:ita ium:ia iz:izzes kinesis:kineses larva:larvae larvae latex:latices lexica lexicon:lexica
    lf:lves lla llum:lla lo:los loci locus:loci lula:bulae man:men men mesis:meses mice minutia:minutiae minutiae
    mitochondrion:mitochondria money moose mouse:mice noumena noumenon:noumena nuclei nucleus:nuclei nula:bulae
    o:oes oa oaf:oaves oasis:oases octopus:octupuses ola olum:ola oo:oos opsis:opses ota otum:ota oum:oa ova
    ovum:ova oy:oys people person:people phenomena phenomenon:phenomena police postcava:postcavae postcavae
    potato:potatoes praecava:praecavae praecavae pretorium:pretoriums quota:quotas quy:quies radii radius:radii
    radix:radices resis:reses rf:rves rice s salmon sera serum:sera seum:seums sh:shes sheep shrimp ss:sses
    stadium:stadiums straca stracum:straca swine syllabi syllabus:syllabi taxa taxon:taxa teeth tera terum:tera
    testis:testes thesis:theses thief:thieves to:tos tomato:tomatoes tooth:teeth topaz:topazes tra trix:trices trout
    trum:tra tuna tz:tzes ula ulum:ula us:uses uta utum:uta uva:uvae uvae uy:uys vedalia:vedalias vertebra:vertebrae
    vertebrae vertex:vertices vita:vitae vitae vortex:vortices vula:bulae x:xes y:ies yla ylum:yla you ysis:yses
    zz:zzes";

/// The plural of a kind, in lower case, as it appears in the CRD's name and in URLs.
pub fn plural(kind: &str) -> String {
    let word = kind.to_ascii_lowercase();
    if let Some((_, plural)) = entries(WORDS).find(|(singular, _)| *singular == word) {
        return plural.to_owned();
    }
    let matches = entries(ENDINGS)
        .filter_map(|(singular, plural)| Some((word.strip_suffix(singular)?, plural)));
    let (stem, ending) = matches.min_by_key(|(stem, _)| stem.len()).unwrap_or((&word, "s"));
    format!("{stem}{ending}")
}

fn entries(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.split_whitespace().map(|entry| entry.split_once(':').unwrap_or((entry, entry)))
}
