/* The edge-decide client for firmware. See edge_decide.h.
 *
 * A request is built once, in place:  | room for its head | open flags | values | CRC |
 * HELLO and MENU, the setup, are written through the reply buffer instead. So they outlive the
 * request that needed them, and a loop with short deadlines still gets its menu defined.
 *
 * SPDX-License-Identifier: Apache-2.0 */

#include "edge_decide.h"

#define IDS 10000
#define MOST_OPTIONS 4096
#define TRAILER (sizeof "*01234567")
#define REQUEST_HEAD (sizeof ">9999 RECORD ms=65535 in=01234567 at=01234567 open=" - 1)
#define MENU_HEAD (sizeof ">9999 MENU ms=65535 in=01234567 after=01234567 more|" - 1)
#define LARGEST_PART 200
#define SHARE (sizeof "0.000")
#define REPLY_BEFORE_SHARES 80
#define CRC_DIGITS 8

/* `stage` is one of these, or the outcome that ed_poll has yet to give. */
enum { IDLE = ED_IDLE, UNDER_WAY = ED_WAITING, BUILDING = ED_BAD_REPLY + 1 };
enum { ASK, DECIDE, TELL, RECORD };
/* DROPPED: no reply is wanted, but on a half-duplex line the device may still be giving one. */
enum { GROUNDED, DROPPED, WRITING, LISTENING, READING, CHECKING, REPLIED };

/* ---- Writing text ---- */

typedef struct {
    char *bytes;
    size_t used;
    size_t size;
    size_t skip;
    bool overflowed;
} writer;

static writer writer_at(char *bytes, size_t used, size_t size)
{
    writer out;
    out.bytes = bytes;
    out.used = used;
    out.size = size;
    out.skip = 0;
    out.overflowed = false;
    return out;
}

static void put(writer *out, char byte)
{
    if (out->skip)
        out->skip--;
    else if (out->used < out->size)
        out->bytes[out->used++] = byte;
    else
        out->overflowed = true;
}

static void put_word(writer *out, const char *word)
{
    while (*word) put(out, *word++);
}

static void put_hex(writer *out, uint32_t value, unsigned digits)
{
    while (digits--) {
        uint8_t nibble = (value >> 4 * digits) & 15;
        put(out, (char)(nibble + (nibble < 10 ? '0' : 'A' - 10)));
    }
}

static void put_number(writer *out, uint32_t value, unsigned decimals)
{
    char digits[10];
    unsigned count = 0;
    do {
        digits[count++] = (char)('0' + value % 10);
        value /= 10;
    } while (value || count <= decimals);
    while (count) {
        if (count == decimals) put(out, '.');
        put(out, digits[--count]);
    }
}

static void put_escaped(writer *out, const char *text)
{
    for (; *text && !out->overflowed; text++) {
        uint8_t byte = (uint8_t)*text;
        if (byte < ' ' || byte == 0x7F || byte == '<' || byte == '>' || byte == '|' ||
            byte == '*' || byte == '\\') {
            put(out, '\\');
            put_hex(out, byte, 2);
        } else {
            put(out, *text);
        }
    }
}

/* The running value is kept inverted, as the algorithm has it. */
static uint32_t crc_step(uint32_t crc, uint8_t byte)
{
    unsigned bit;
    crc ^= byte;
    for (bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320UL : 0);
    return crc;
}

/* ---- Reading text ---- */

static bool take(const char **text, const char *word)
{
    const char *rest = *text;
    while (*word)
        if (*rest++ != *word++) return false;
    *text = rest;
    return true;
}

/* Its digits, read without their point: 0.97 is 97. Negative if there are none, or too many. */
static int32_t take_number(const char **text)
{
    int32_t value = -1;
    for (;; ++*text) {
        char digit = **text;
        if (digit == '.') continue;
        if (digit < '0' || digit > '9') return value;
        if (value > 999999L) return -1;
        value = (value < 0 ? 0 : value * 10) + digit - '0';
    }
}

static int hex_value(uint8_t digit)
{
    if (digit >= '0' && digit <= '9') return digit - '0';
    digit |= 'a' - 'A';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

/* Unescapes the next field in place, and ends it. Past the last field it gives "". */
static const char *take_field(char **rest)
{
    char *field = *rest, *from = field, *to = field;
    for (; *from && *from != '|'; to++) {
        if (*from == '\\' && hex_value((uint8_t)from[1]) >= 0 && hex_value((uint8_t)from[2]) >= 0) {
            *to = (char)(hex_value((uint8_t)from[1]) * 16 + hex_value((uint8_t)from[2]));
            from += 3;
        } else {
            *to = *from++;
        }
    }
    *rest = from + (*from == '|');
    *to = '\0';
    return field;
}

static int32_t number_field(char **rest)
{
    const char *field = take_field(rest);
    int32_t value = take_number(&field);
    return *field ? -1 : value;
}

static bool is(const char *text, const char *word)
{
    return take(&text, word) && !*text;
}

/* ---- Building a request ---- */

static uint32_t now(const ed_client *client)
{
    return client->link->clock_ms(client->link->context);
}

static void finish(ed_client *client, uint8_t stage)
{
    client->stage = stage;
    if (client->flight > DROPPED && !client->is_setup)
        client->flight = client->link->half_duplex ? DROPPED : GROUNDED;
}

static bool require(ed_client *client, bool condition, ed_status otherwise)
{
    if (!condition && (client->stage <= UNDER_WAY || client->stage == BUILDING))
        finish(client, (uint8_t)otherwise);
    return condition;
}

static bool is_building(ed_client *client)
{
    return require(client, client->stage == BUILDING, ED_BAD_CALL);
}

static size_t values_at(const ed_client *client)
{
    return REQUEST_HEAD + (client->verb == ASK ? 0U : client->options);
}

static void begin(ed_client *client, unsigned verb, uint16_t options)
{
    const ed_link *link = client->link;
    size_t at;
    finish(client, BUILDING);
    client->menu = NULL;
    client->verb = verb & 3U;
    client->options = options;
    client->wants_all = client->resets = client->lists_open = false;
    client->length = (uint16_t)values_at(client);
    if (require(client,
                link && link->retry_ms && options <= MOST_OPTIONS && (options || verb == TELL),
                ED_BAD_CALL) &&
        require(client,
                link->reply_size >= ED_SMALLEST_REPLY_BUFFER &&
                    client->length + TRAILER < link->request_size,
                ED_NO_ROOM))
        for (at = REQUEST_HEAD; at < client->length; at++) link->request[at] = '1';
}

static bool open_field(ed_client *client, writer *out)
{
    if (!is_building(client)) return false;
    *out = writer_at(client->link->request, client->length, client->link->request_size - TRAILER);
    put(out, '|');
    return true;
}

static void close_field(ed_client *client, const writer *out)
{
    client->length = (uint16_t)out->used;
    require(client, !out->overflowed, ED_NO_ROOM);
}

static uint16_t options_of(const ed_menu *menu)
{
    size_t index;
    uint16_t count = 0;
    for (index = 0; index < menu->entry_count; index++) {
        const ed_entry *entry = &menu->entries[index];
        if (is(entry->key, "option")) count++;
        if (is(entry->key, "type") && *entry->text == 'y') return 2; /* yes and no */
    }
    return count;
}

void ed_decide(ed_client *client, uint16_t deadline_ms)
{
    if (!is_building(client)) return;
    client->stage = UNDER_WAY;
    client->has_deadline = deadline_ms != ED_NO_DEADLINE;
    client->expires = now(client) + (deadline_ms ? deadline_ms : (uint32_t)ED_PATIENCE_MS);
}

static void report(ed_client *client, ed_source source, int16_t option, uint16_t deadline_ms)
{
    require(client, (unsigned)source <= ED_BY_MODEL && option >= ED_NO_OPTION, ED_BAD_CALL);
    ed_text(client, source == ED_BY_RULE ? "rule" : source == ED_BY_MODEL ? "model" : "operator");
    if (option == ED_NO_OPTION)
        ed_text(client, "none");
    else
        ed_number(client, option, 0);
    ed_decide(client, deadline_ms);
}

void ed_init(ed_client *client, const ed_link *link)
{
    client->link = link;
    client->defining = NULL;
    client->conversation = 0;
    client->id = 0;
    client->stage = IDLE;
    client->flight = GROUNDED;
}

void ed_begin(ed_client *client, ed_menu *menu)
{
    begin(client, DECIDE, options_of(menu));
    client->menu = menu;
    ed_text(client, "00"); /* its handle, once that is known */
}

void ed_begin_named(ed_client *client, const char *name, uint16_t options)
{
    begin(client, DECIDE, options);
    client->lists_open = true; /* so that the device checks their number */
    require(client, name && (*name < '0' || *name > '9'), ED_BAD_CALL);
    ed_text(client, name);
}

void ed_number(ed_client *client, int32_t value, uint8_t decimals)
{
    writer out;
    if (!require(client, decimals <= 9, ED_BAD_CALL) || !open_field(client, &out)) return;
    if (value < 0) put(&out, '-');
    put_number(&out, value < 0 ? 0 - (uint32_t)value : (uint32_t)value, decimals);
    close_field(client, &out);
}

void ed_text(ed_client *client, const char *text)
{
    writer out;
    if (!require(client, text != NULL, ED_BAD_CALL) || !open_field(client, &out)) return;
    put_escaped(&out, text);
    close_field(client, &out);
}

void ed_omit(ed_client *client)
{
    ed_text(client, "");
}

void ed_failed(ed_client *client)
{
    ed_text(client, "null");
}

void ed_close(ed_client *client, uint16_t option)
{
    if (!is_building(client) || !require(client, option < client->options, ED_BAD_CALL)) return;
    client->link->request[REQUEST_HEAD + option] = '0';
    client->lists_open = true;
}

void ed_want_all(ed_client *client)
{
    if (!is_building(client)) return;
    client->wants_all = true;
    require(client, REPLY_BEFORE_SHARES + SHARE * client->options <= client->link->reply_size,
            ED_NO_ROOM);
}

void ed_reset_stream(ed_client *client)
{
    if (is_building(client)) client->resets = true;
}

void ed_record(ed_client *client, ed_source source, int16_t option, uint16_t deadline_ms)
{
    if (!is_building(client)) return;
    client->verb = RECORD;
    client->wants_all = client->resets = false;
    report(client, source, option, deadline_ms);
}

void ed_ask(ed_client *client, const char *situation, const char *const *options, uint16_t count,
            uint16_t deadline_ms)
{
    begin(client, ASK, count);
    ed_text(client, situation);
    while (count-- && client->stage == BUILDING) ed_text(client, *options++);
    ed_decide(client, deadline_ms);
}

void ed_tell(ed_client *client, ed_ticket ticket, ed_source source, int16_t option,
             uint16_t deadline_ms)
{
    writer out;
    begin(client, TELL, 0);
    require(client, ticket.conversation != 0, ED_BAD_CALL);
    require(client, ticket.conversation == client->conversation, ED_FORGOTTEN);
    if (!open_field(client, &out)) return;
    put_hex(&out, ticket.crc, CRC_DIGITS);
    close_field(client, &out);
    report(client, source, option, deadline_ms);
}

void ed_cancel(ed_client *client)
{
    finish(client, IDLE);
}

void ed_menu_changed(ed_client *client, ed_menu *menu)
{
    menu->conversation = 0;
    if (client->defining == menu) {
        client->defining = NULL;
        client->is_setup = false; /* so that its part in flight is dropped too */
    }
    ed_cancel(client);
}

/* ---- Sending a frame ---- */

static uint16_t part_size(const ed_client *client)
{
    size_t room = client->link->reply_size - MENU_HEAD - TRAILER;
    return (uint16_t)(room < LARGEST_PART ? room : LARGEST_PART);
}

/* Writes the part of the menu's text that is due, and says whether more follows. */
static bool put_menu_part(const ed_client *client, writer *out)
{
    const ed_menu *menu = client->defining;
    size_t index;
    out->skip = client->menu_offset;
    for (index = 0; index < menu->entry_count && !out->overflowed; index++) {
        if (index) put(out, '|');
        put_word(out, menu->entries[index].key);
        put(out, '=');
        put_escaped(out, menu->entries[index].text);
    }
    return out->overflowed;
}

static void put_crc(writer *out, const char *word, uint32_t crc)
{
    put_word(out, word);
    put_hex(out, crc, CRC_DIGITS);
}

static void put_head(const ed_client *client, writer *head, const char *verb, bool in_conversation)
{
    put(head, '>');
    put_number(head, client->id, 0);
    put_word(head, verb);
    if (client->frame_ms) {
        put_word(head, " ms=");
        put_number(head, client->frame_ms, 0);
    }
    if (in_conversation) put_crc(head, " in=", client->conversation);
}

/* Moves the head up against the body, which lies from `start` to `end`, and adds the trailer. */
static void seal(ed_client *client, const writer *head, size_t start, size_t end)
{
    writer trailer = writer_at(head->bytes, end, end + TRAILER);
    uint32_t crc = 0xFFFFFFFFUL;
    size_t at = head->used;
    while (at) head->bytes[--start] = head->bytes[--at];
    for (at = start; at < end; at++) crc = crc_step(crc, (uint8_t)head->bytes[at]);
    client->crc = ~crc;
    put_crc(&trailer, "*", client->crc);
    put(&trailer, '\n');
    client->at = (uint16_t)start;
    client->end = (uint16_t)trailer.used;
}

static void compose_setup(ed_client *client)
{
    writer head = writer_at(client->link->reply, 0, MENU_HEAD);
    writer part = writer_at(head.bytes, MENU_HEAD, MENU_HEAD + part_size(client));
    put_head(client, &head, client->conversation ? " MENU" : " HELLO", client->conversation);
    if (client->conversation) {
        if (client->menu_offset) put_crc(&head, " after=", client->part_crc);
        put_word(&head, put_menu_part(client, &part) ? " more|" : "|");
    }
    seal(client, &head, MENU_HEAD, part.used);
}

static void compose_request(ed_client *client)
{
    static const char verbs[][sizeof " DECIDE"] = {" ASK", " DECIDE", " TELL", " RECORD"};
    writer head = writer_at(client->link->request, 0, REQUEST_HEAD);
    size_t values = values_at(client);
    put_head(client, &head, verbs[client->verb], client->verb >= TELL);
    /* The clock sets two equal records apart, once their ids have come round. */
    if (client->verb >= TELL) put_crc(&head, " at=", client->expires);
    if (client->wants_all) put_word(&head, " all");
    if (client->resets) put_word(&head, " reset");
    if (client->lists_open) put_word(&head, " open=");
    if (client->menu) {
        head.bytes[values + 1] = (char)('0' + client->menu->handle / 10);
        head.bytes[values + 2] = (char)('0' + client->menu->handle % 10);
    }
    seal(client, &head, client->lists_open ? REQUEST_HEAD : values, client->length);
}

/* Picks the next frame: HELLO, a part of a menu, or at last the request. */
static void choose_frame(ed_client *client, uint32_t left_ms)
{
    const ed_link *link = client->link;
    ed_menu *menu = client->menu;
    bool lacks_menu = client->conversation && menu && menu->conversation != client->conversation;
    if (lacks_menu && !client->defining) {
        client->defining = menu;
        client->menu_offset = 0;
    }
    client->is_setup = lacks_menu || !client->conversation;
    client->id = (uint16_t)((client->id + 1) % IDS);
    client->retries = 0;
    /* On a half-duplex line the device answers each copy only while this end is listening. That is
     * until the next retry or, with too little time for one, until the deadline. */
    client->frame_ms = link->half_duplex ? link->retry_ms : 0;
    if (!client->is_setup &&
        (link->half_duplex ? left_ms < (uint32_t)link->retry_ms * 5 / 2 : client->has_deadline))
        client->frame_ms = (uint16_t)left_ms;
}

static void write_some(ed_client *client)
{
    const ed_link *link = client->link;
    const char *rest = (client->is_setup ? link->reply : link->request) + client->at;
    size_t count = (size_t)(client->end - client->at);
    size_t taken = link->write(link->context, rest, count);
    if (taken < count)
        client->at = (uint16_t)(client->at + taken);
    else if (taken == count) /* more than that is an error code, such as -1 */
        client->flight = LISTENING;
    client->sent_at = (uint16_t)now(client);
}

static void transmit(ed_client *client, uint32_t time)
{
    const ed_link *link = client->link;
    uint32_t left_ms = client->expires - time;
    if (client->flight != GROUNDED && client->flight != WRITING) {
        /* Input is lost while writing, so waits of one length could miss every slow reply. */
        uint16_t wait_ms = (uint16_t)(link->retry_ms * (1U + client->retries / 2U));
        if (link->half_duplex) wait_ms = client->frame_ms;
        if ((uint16_t)(time - client->sent_at) < wait_ms) return;
        /* A reply to one more copy could come after the deadline. */
        if (link->half_duplex && client->flight != DROPPED && !client->is_setup &&
            left_ms < wait_ms)
            return;
        client->retries++;
    }
    if (client->flight != WRITING) {
        if (client->flight <= DROPPED) choose_frame(client, left_ms);
        if (client->is_setup)
            compose_setup(client);
        else
            compose_request(client);
        client->flight = WRITING;
    }
    write_some(client);
}

/* ---- Receiving a reply ---- */

void ed_feed(ed_client *client, uint8_t byte)
{
    const ed_link *link = client->link;
    if (client->flight < LISTENING || client->flight == REPLIED) return;
    if (byte == '<') {
        client->flight = READING;
        client->at = 0;
        client->reply_crc = ~client->crc;
    }
    if (client->flight == LISTENING) return;
    if (client->flight == CHECKING) {
        if (!client->crc_digits) {
            client->flight = byte == '\n' || byte == '\r' ? REPLIED : LISTENING;
        } else {
            client->crc_digits--;
            if (hex_value(byte) != (int)(~client->reply_crc >> 28)) client->flight = LISTENING;
            client->reply_crc <<= 4;
        }
    } else if (byte == '*') {
        link->reply[client->at] = '\0';
        client->flight = CHECKING;
        client->crc_digits = CRC_DIGITS;
    } else if (byte < ' ' || byte == '>') {
        client->flight = LISTENING;
    } else {
        client->reply_crc = crc_step(client->reply_crc, byte);
        if (client->at < link->reply_size - 1) {
            link->reply[client->at++] = (char)byte;
            if (!link->half_duplex) client->sent_at = (uint16_t)now(client); /* let it finish */
        } else {
            char *last = link->reply + client->at;
            last[-1] = last[-2] = last[-3] = '.';
        }
    }
}

static ed_status read_greeting(ed_client *client, char *rest)
{
    const char *digit;
    uint32_t conversation = 0;
    unsigned count;
    if (number_field(&rest) != 1) return ED_BAD_REPLY;
    for (count = 0; count < 5; count++) take_field(&rest); /* the model, and four limits */
    for (digit = take_field(&rest); hex_value((uint8_t)*digit) >= 0; digit++)
        conversation = conversation << 4 | (uint8_t)hex_value((uint8_t)*digit);
    if (!conversation || *digit) return ED_BAD_REPLY;
    client->conversation = conversation;
    /* No frame of this conversation should match one from before a reset. */
    client->id = (uint16_t)(conversation % IDS);
    return ED_WAITING;
}

static ed_status read_menu_reply(ed_client *client, ed_menu *menu, const char *verb, char *rest)
{
    int32_t handle = number_field(&rest);
    if (is(verb, "OK")) {
        if (part_size(client) > UINT16_MAX - client->menu_offset) return ED_NO_ROOM;
        client->menu_offset = (uint16_t)(client->menu_offset + part_size(client));
        client->part_crc = client->crc;
        client->defining = menu;
        return ED_WAITING;
    }
    if (!is(verb, "MENU") || handle < 10 || handle > 99 || number_field(&rest) != options_of(menu))
        return ED_BAD_REPLY;
    menu->handle = (uint8_t)handle;
    menu->conversation = client->conversation;
    return ED_WAITING;
}

static ed_status read_decision(const ed_client *client, const char *verb, char *rest,
                               ed_answer *answer)
{
    bool is_choice = is(verb, "CHOICE");
    const char *reason = is_choice ? "" : take_field(&rest);
    int32_t best = number_field(&rest), percent = number_field(&rest);
    if (!(is_choice || is(verb, "ABSTAIN")) || percent < 0 || percent > 100 || best < 0 ||
        best >= client->options ||
        (client->lists_open && client->link->request[REQUEST_HEAD + (size_t)best] != '1'))
        return ED_BAD_REPLY;
    answer->best = (int16_t)best;
    if (is_choice) answer->choice = answer->best;
    answer->percent = (uint8_t)percent;
    answer->reason = reason;
    answer->ticket.conversation = client->conversation;
    answer->ticket.crc = client->crc;
    while (*rest) {
        const char *extra = take_field(&rest);
        if (is(extra, "untrained"))
            answer->untrained = true;
        else if (take(&extra, "unused="))
            answer->unused_facts = true;
        else if (take(&extra, "score="))
            answer->score = take_number(&extra);
        else if (take(&extra, "all="))
            answer->shares = extra;
        else if ((take(&extra, "bad=") || take(&extra, "blame=")) && !*answer->detail)
            answer->detail = extra;
    }
    return is_choice ? ED_CHOICE : ED_ABSTAIN;
}

/* What the reply means for the request under way. ED_WAITING if that goes on. */
static ed_status read_reply(ed_client *client, ed_answer *answer)
{
    char *rest = client->link->reply + 1;
    const char *verb = take_field(&rest);
    ed_menu *menu = client->is_setup ? client->defining : NULL;
    bool is_mine = take_number(&verb) == client->id && take(&verb, " ");
    const char *code = is(verb, "ERROR") ? take_field(&rest) : NULL;
    if (!is_mine || (code && is(code, "expired"))) { /* this end's clock decides what is late */
        client->flight = LISTENING;
        return ED_WAITING;
    }
    client->flight = GROUNDED;
    if (code && is(code, "need_hello")) {
        client->conversation = 0;
        client->defining = NULL;
        /* Sending a record again could record it twice. */
        return client->is_setup || client->verb < TELL ? ED_WAITING : ED_FORGOTTEN;
    }
    if (menu) {
        ed_status status;
        client->defining = NULL;
        status = code ? ED_REFUSED : read_menu_reply(client, menu, verb, rest);
        if (menu != client->menu) return ED_WAITING; /* its request has gone */
        if (!code) return status;
    }
    if (code) {
        answer->reason = code;
        answer->detail = take_field(&rest);
        return ED_REFUSED;
    }
    if (client->is_setup) return is(verb, "HELLO") ? read_greeting(client, rest) : ED_BAD_REPLY;
    if (client->verb >= TELL) return is(verb, "OK") ? ED_RECORDED : ED_BAD_REPLY;
    return read_decision(client, verb, rest, answer);
}

ed_status ed_poll(ed_client *client, ed_answer *answer)
{
    ed_status status = (ed_status)client->stage;
    answer->choice = answer->best = ED_NO_OPTION;
    answer->percent = 0;
    answer->untrained = answer->unused_facts = false;
    answer->score = -1;
    answer->reason = answer->detail = answer->shares = "";
    answer->ticket.conversation = answer->ticket.crc = 0;
    if (client->stage == BUILDING) return ED_IDLE;
    if (client->stage == UNDER_WAY) {
        uint32_t time = now(client);
        bool is_late = (uint32_t)(time - client->expires) < 0x80000000UL;
        /* A late decision is stale even if it is at hand. A late OK is still true. */
        if (client->flight == REPLIED && !(is_late && client->verb < TELL))
            status = read_reply(client, answer);
        if (status == ED_WAITING && client->verb == TELL && !client->conversation)
            status = ED_FORGOTTEN;
        if (status == ED_WAITING && is_late) status = ED_TIMEOUT;
        if (status == ED_WAITING) {
            transmit(client, time);
            return status;
        }
    }
    finish(client, IDLE);
    return status;
}

int16_t ed_permille(const ed_answer *answer, uint16_t option)
{
    const char *share = answer->shares;
    int32_t permille;
    for (; option && *share; share++)
        if (*share == ',') option--;
    permille = take_number(&share);
    return (int16_t)(permille > 1000 ? -1 : permille);
}
