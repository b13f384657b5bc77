//! What a user's field means: its other names, and where pages declare it.

use std::collections::HashMap;
use std::sync::LazyLock;

use fieldmill_core::shape::{Field, Shape};
use fieldmill_core::spelling::{CurrencyMark, name_words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Title,
    Description,
    Price,
    Currency,
    Sku,
    Gtin,
    Brand,
    Availability,
    Image,
    Url,
    Rating,
    Author,
    Published,
    Modified,
    Body,
    Phone,
    Email,
    /// The field is looked up, and needs no handling of its own.
    Plain,
}

/// Each list is of words with spaces between, the best first.
pub(crate) struct Concept {
    pub meaning: Meaning,
    names: &'static str,
    /// Paths into a schema.org item.
    properties: &'static str,
    pub meta: &'static str,
}

const fn concept(meaning: Meaning, names: &'static str, properties: &'static str, meta: &'static str) -> Concept {
    Concept { meaning, names, properties, meta }
}

/// The meta tags that usually hold a value of this meaning, the best first.
pub(crate) fn meta_names(meaning: Meaning) -> impl Iterator<Item = &'static str> {
    CONCEPTS
        .iter()
        .filter(move |concept| concept.meaning == meaning)
        .flat_map(|concept| concept.meta.split_whitespace())
}

#[rustfmt::skip]
static CONCEPTS: &[Concept] = {
    use Meaning::*;
    &[
        concept(Title, "title name headline heading titel titre titulo título nom nombre", "headline name title",
            "og:title twitter:title dc.title dcterms.title citation_title"),
        concept(Description, "description summary snippet excerpt desc abstract teaser beschreibung", "description abstract",
            "og:description twitter:description description dc.description"),
        concept(Price, "price amount saleprice sellingprice offerprice lowprice cost preis prix precio prezzo preço prijs cena",
            "offers.price offers.priceSpecification.price offers.lowPrice offers.offers.price price lowPrice hasVariant.offers.price \
                priceSpecification.price hasVariant.offers.priceSpecification.price",
            "product:sale_price:amount product:price:amount og:price:amount"),
        concept(Currency, "currency pricecurrency currencycode währung devise",
            "offers.priceCurrency offers.priceSpecification.priceCurrency priceCurrency hasVariant.offers.priceCurrency \
                baseSalary.currency salaryCurrency",
            "product:price:currency og:price:currency"),
        concept(Sku, "sku productid itemid productcode itemcode itemnumber articlenumber productnumber stockkeepingunit artikelnummer",
            "sku productID offers.sku productGroupID", "product:retailer_item_id product:sku og:sku product:retailer_part_no"),
        concept(Gtin, "gtin ean upc barcode", "gtin gtin13 gtin12 gtin14 gtin8 offers.gtin13 isbn", "product:ean product:upc og:upc"),
        concept(Brand, "brand brandname manufacturer maker make marke marque marca hersteller", "brand manufacturer", "product:brand og:brand"),
        concept(Availability, "availability stock instock available isavailable isinstock stockstatus", "offers.availability availability",
            "product:availability og:availability"),
        concept(Image, "image imageurl img photo picture thumbnail thumbnailurl bild", "image thumbnailUrl photo", "og:image og:image:url twitter:image"),
        concept(Url, "url link href canonical canonicalurl permalink", "url", "og:url canonical"),
        concept(Rating, "rating ratingvalue aggregaterating averagerating score stars",
            "aggregateRating.ratingValue reviewRating.ratingValue ratingValue", ""),
        concept(Plain, "reviewcount ratingcount reviews reviewscount numberreviews numreviews",
            "aggregateRating.reviewCount aggregateRating.ratingCount reviewCount ratingCount", ""),
        concept(Author, "author authorname creator byline writer autor auteur", "author creator",
            "author article:author og:article:author citation_author dc.creator dcterms.creator parsely-author sailthru.author byl"),
        concept(Published, "date published publisheddate datepublished publicationdate datepublication publishdate publishedtime pubdate \
                posted dateposted posteddate created datecreated datum",
            "datePublished dateCreated datePosted uploadDate startDate date dateModified",
            "article:published_time og:article:published_time og:published_time datepublished date pubdate publishdate dc.date.issued \
                dcterms.issued dc.date dcterms.date dcterms.created citation_publication_date citation_date parsely-pub-date sailthru.date"),
        concept(Modified, "modified datemodified modifieddate updated updateddate lastmodified lastupdated", "dateModified",
            "article:modified_time og:updated_time last-modified"),
        concept(Body, "body articlebody content text fulltext bodytext", "articleBody reviewBody text", ""),
        concept(Plain, "category section", "category articleSection recipeCategory", "article:section product:category"),
        concept(Plain, "sitename site publisher publication", "publisher", "og:site_name application-name dc.publisher"),
        concept(Plain, "keywords tags", "keywords", "article:tag keywords news_keywords"),
        concept(Plain, "language lang locale", "inLanguage", "lang og:locale content-language"),
        concept(Email, "email emailaddress", "email contactPoint.email", "og:email"),
        concept(Phone, "phone telephone phonenumber tel", "telephone contactPoint.telephone", "og:phone_number"),
        concept(Plain, "street streetaddress",
            "streetAddress address.streetAddress location.address.streetAddress jobLocation.address.streetAddress", ""),
        concept(Plain, "city locality town",
            "addressLocality address.addressLocality location.address.addressLocality jobLocation.address.addressLocality", "og:locality"),
        concept(Plain, "region state province",
            "addressRegion address.addressRegion location.address.addressRegion jobLocation.address.addressRegion", ""),
        concept(Plain, "zip zipcode postcode postalcode",
            "postalCode address.postalCode location.address.postalCode jobLocation.address.postalCode", ""),
        concept(Plain, "country",
            "addressCountry address.addressCountry location.address.addressCountry jobLocation.address.addressCountry", ""),
        concept(Plain, "ingredients", "recipeIngredient ingredients", ""),
        concept(Plain, "instructions steps", "recipeInstructions step", ""),
        concept(Plain, "seller merchant vendor", "offers.seller seller", ""),
        concept(Plain, "condition", "itemCondition offers.itemCondition", "product:condition"),
        concept(Plain, "company employer", "hiringOrganization worksFor", ""),
        concept(Plain, "location venue place", "location jobLocation contentLocation", ""),
        concept(Plain, "address", "address location.address jobLocation.address", ""),
        concept(Plain, "latitude lat", "latitude geo.latitude location.geo.latitude", "place:location:latitude"),
        concept(Plain, "longitude lng lon", "longitude geo.longitude location.geo.longitude", "place:location:longitude"),
        concept(Plain, "salary pay", "baseSalary estimatedSalary", ""),
        concept(Plain, "salarymin minsalary", "baseSalary.value.minValue baseSalary.minValue", ""),
        concept(Plain, "salarymax maxsalary", "baseSalary.value.maxValue baseSalary.maxValue", ""),
        concept(Plain, "pricemin minprice", "offers.lowPrice lowPrice", ""),
        concept(Plain, "pricemax maxprice highprice", "offers.highPrice highPrice", ""),
        concept(Plain, "remote isremote", "jobLocationType", ""),
        concept(Plain, "deadline closingdate expires validuntil", "validThrough applicationDeadline", ""),
        concept(Plain, "start startdate starttime", "startDate startTime", ""),
        concept(Plain, "end enddate endtime", "endDate endTime", ""),
        concept(Plain, "status", "eventStatus", ""),
        concept(Plain, "performer artist", "performer byArtist", ""),
        concept(Plain, "variant", "hasVariant", ""),
        concept(Plain, "servings yield serves", "recipeYield", ""),
        concept(Plain, "cuisine", "recipeCuisine", ""),
        concept(Plain, "calories", "nutrition.calories calories", ""),
        concept(Plain, "prep preptime preparationtime", "prepTime", ""),
        concept(Plain, "cook cooktime cookingtime", "cookTime", ""),
        concept(Plain, "totaltime duration", "totalTime duration", ""),
        concept(Plain, "question", "@Question.name @Question.text", ""),
        concept(Plain, "answer", "acceptedAnswer.text", ""),
        // These are the fields of a nested rating or salary.
        concept(Plain, "value", "ratingValue", ""),
        concept(Plain, "count", "reviewCount ratingCount", ""),
        concept(Plain, "min minimum", "minValue value.minValue lowPrice", ""),
        concept(Plain, "max maximum", "maxValue value.maxValue highPrice", ""),
    ]
};

/// Words that do not change what a name or a description means.
const FILLER: &str = "the a an of in on at as for to its it is was this that with when who s product products item article page \
    post story job book event recipe listing main primary current full final value shown displayed listed number numeric iso \
    8601 format yyyy mm dd usd eur gbp dollars euros decimal string details info information data meta metadata extract \
    minutes mins hours seconds";
const UNIVERSAL: [Meaning; 4] = [Meaning::Title, Meaning::Description, Meaning::Url, Meaning::Image];

/// Reduces a text to its letters and digits, in lower case.
pub(crate) fn squash(text: &str) -> String {
    if text.is_ascii() {
        return text.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    }
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn concept_named(name: &str) -> Option<&'static Concept> {
    static BY_NAME: LazyLock<HashMap<&str, &Concept>> = LazyLock::new(|| {
        let names = |concept: &'static Concept| concept.names.split_whitespace().map(move |name| (name, concept));
        CONCEPTS.iter().rev().flat_map(names).collect()
    });
    BY_NAME.get(name).or_else(|| BY_NAME.get(name.strip_suffix('s')?)).copied()
}

/// Finds the concept that a phrase names. All but one of its names must be filler or be among the `hints`, so
/// `shipping_price` is not a price.
pub(crate) fn concept_of(phrase: &str, hints: &[String]) -> Option<&'static Concept> {
    let words = name_words(phrase);
    concept_named(&words.concat()).or_else(|| concept_named(&telling(&words, hints).collect::<String>()))
}

fn telling<'a>(words: &'a [String], hints: &'a [String]) -> impl Iterator<Item = &'a str> {
    let is_filler = |word: &String| {
        FILLER.split_whitespace().any(|filler| filler == word)
            || (hints.contains(word) && concept_named(word).is_none())
    };
    words.iter().filter(move |word| !is_filler(word)).map(String::as_str)
}

/// One field of the user's schema.
pub(crate) struct Wanted<'a> {
    pub name: &'a str,
    pub shape: &'a Shape,
    pub concept: Option<&'static Concept>,
    /// The name, the name without filler, and the description without filler, as lower-case letters and digits.
    pub labels: Vec<String>,
    /// Whether a record of this name only gathers fields of the page's subject.
    pub is_grouping: bool,
}

impl<'a> Wanted<'a> {
    pub fn new(field: &'a Field, hints: &[String]) -> Self {
        let description = field.shape.description.as_deref().unwrap_or_default();
        let gist = description.split([',', '(', ';', '.', ':']).next().unwrap_or_default();
        let words = name_words(&field.name);
        let core: String = telling(&words, hints).collect();
        let is_grouping =
            core.is_empty() || ["pricing", "offer", "specs", "specifications", "contact"].contains(&core.as_str());
        let mut labels = vec![words.concat(), core, telling(&name_words(gist), hints).collect()];
        labels.retain(|label| !label.is_empty());
        labels.dedup();
        // "The title" describes `seller_name` no better than its name does.
        let by_description = || {
            concept_of(gist, hints).filter(|concept| {
                !UNIVERSAL.contains(&concept.meaning) || !words.iter().any(|word| concept_named(word).is_some())
            })
        };
        let concept = concept_of(&field.name, hints).or_else(by_description);
        Self { name: &field.name, shape: &field.shape, concept, labels, is_grouping }
    }

    pub fn meaning(&self) -> Meaning {
        self.concept.map_or(Meaning::Plain, |concept| concept.meaning)
    }

    /// The words that may name its unit: the last of a name such as `price_usd`, and the one after "in" in its description.
    pub fn unit_words(&self) -> Vec<String> {
        let name = name_words(self.name);
        let description = name_words(self.shape.description.as_deref().unwrap_or_default());
        let described = description.windows(2).filter(|pair| pair[0] == "in").map(|pair| &pair[1]);
        name.iter().skip(1).last().into_iter().chain(described).cloned().collect()
    }

    /// Returns the currency that the field asks for.
    pub fn currency(&self) -> Option<CurrencyMark> {
        self.unit_words().iter().find_map(|word| match word.as_str() {
            "dollars" => CurrencyMark::of("$"),
            "euros" => CurrencyMark::of("€"),
            // In lower case, these words cannot be told from currency codes.
            "all" | "top" | "cup" | "try" | "pen" | "gel" => None,
            code => CurrencyMark::of(&code.to_uppercase()).filter(|_| code.len() == 3),
        })
    }

    pub fn is_universal(&self) -> bool {
        UNIVERSAL.contains(&self.meaning())
    }

    /// Yields the paths at which an item may hold the field, the best first.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let usual = self.concept.into_iter().flat_map(|concept| concept.properties.split_whitespace());
        let (own, described) = self.labels.split_at(self.labels.len().min(1));
        // An article's `name` is often its page's, with the site's after it.
        let is_own_first =
            !matches!(self.meaning(), Meaning::Title | Meaning::Price) || own.iter().any(|label| label == "name");
        let (first, last) = if is_own_first { (own, &[][..]) } else { (&[][..], own) };
        first.iter().map(String::as_str).chain(usual).chain(last.iter().chain(described).map(String::as_str))
    }

    /// Yields word stems, one of which any name for the field contains.
    pub fn stems(&self) -> impl Iterator<Item = &str> {
        let usual = self.concept.into_iter().flat_map(|concept| concept.names.split_whitespace());
        self.labels.iter().map(|label| label.strip_suffix('s').unwrap_or(label)).chain(usual)
    }

    /// Whether a table's header or a label on the page names this field.
    pub fn is_labelled(&self, label: &str) -> bool {
        let label = label.split(['(', '[']).next().unwrap_or(label);
        let is_same_concept = |own: &Concept| concept_of(label, &[]).is_some_and(|other| std::ptr::eq(own, other));
        let squashed = squash(label);
        self.labels.iter().any(|own| *own == squashed || own.strip_suffix('s') == Some(&squashed))
            || self.concept.is_some_and(is_same_concept)
    }
}
