//! The languages that are highlighted.

use hl_lite::Lang;

#[derive(Clone, Copy)]
pub(super) enum Language {
    Unknown,
    Diff,
    Known(Lang),
    Similar(&'static Similar),
}

/// A language without a lexer, whose strings, comments and numbers are written like those of another.
pub(super) struct Similar {
    names: &'static str,
    pub(super) lexer: Lang,
    /// What starts a comment that the lexer does not know.
    pub(super) comment: Option<&'static str>,
    keywords: &'static str,
}

impl Similar {
    const fn new(names: &'static str, lexer: Lang, keywords: &'static str) -> Self {
        Self { names, lexer, comment: None, keywords }
    }

    /// SQL is written in either case.
    pub(super) fn has_keyword(&self, word: &str) -> bool {
        let ignores_case = self.names == SQL.names;
        self.keywords.split(' ').any(|keyword| keyword == word || ignores_case && keyword.eq_ignore_ascii_case(word))
    }
}

/// `name` is what follows the opening fence: a language or a file.
pub(super) fn find(name: &str) -> Language {
    let name = name.rsplit('.').next().unwrap_or_default().to_lowercase();
    if matches!(name.as_str(), "diff" | "patch") {
        return Language::Diff;
    }

    let similar = SIMILAR.iter().find(|similar| similar.names.split(' ').any(|other| other == name));
    Lang::from_slug(&name).map(Language::Known).or(similar.map(Language::Similar)).unwrap_or(Language::Unknown)
}

const SIMILAR: &[Similar] = &[C, GO, JAVA, KOTLIN, PHP, RUBY, SQL];

const C: Similar = Similar::new(
    "c h cpp c++ cc cxx hpp",
    Lang::JavaScript,
    "auto bool break case catch char class const constexpr continue default define delete do double else endif enum \
     extern false float for goto if ifdef ifndef include inline int long namespace new nullptr override private \
     protected public return short signed sizeof static struct switch template this throw true try typedef typename \
     union unsigned using virtual void volatile while",
);

const GO: Similar = Similar::new(
    "go golang",
    Lang::JavaScript,
    "break case chan const continue default defer else fallthrough false for func go goto if import interface map nil \
     package range return select struct switch true type var",
);

const JAVA: Similar = Similar::new(
    "java csharp cs c# dart",
    Lang::JavaScript,
    "abstract async await bool boolean break case catch char class const continue default do double else enum extends \
     false final finally float for foreach if implements import in instanceof int interface long namespace new null \
     override package private protected public readonly record return static super switch this throw throws true try \
     using var void while",
);

const KOTLIN: Similar = Similar::new(
    "kotlin kt kts swift scala",
    Lang::JavaScript,
    "as async await break case catch class continue def do else enum extension false for fun func guard if import in \
     init interface is let match nil null object override package private protocol public return self static struct \
     suspend switch this throw throws trait true try val var when while",
);

const PHP: Similar = Similar::new(
    "php",
    Lang::JavaScript,
    "as break case catch class const continue echo else elseif extends false fn for foreach function if implements \
     interface match namespace new null private protected public return static switch throw true try use while",
);

const RUBY: Similar = Similar::new(
    "ruby rb",
    Lang::Python,
    "and begin break case class def do else elsif end ensure false for if in module next nil not or raise require \
     rescue return self super then true unless until when while yield",
);

const SQL: Similar = Similar {
    names: "sql postgresql mysql sqlite",
    lexer: Lang::JavaScript,
    comment: Some("-- "),
    keywords: "add all alter and as asc begin between by case commit create default delete desc distinct drop else \
        end exists foreign from group having if in index inner insert into is join key left like limit not null offset \
        on or order outer primary references returning right select set table then union unique update values view \
        when where with",
};
