/* The edge-decide client for firmware. C99, with no heap, no library calls and no floating point.
 *
 * Begin a request, add its values, send it, and then call ed_feed and ed_poll from the main loop
 * until ed_poll gives an outcome. No call waits. None may be made from an interrupt.
 *
 * SPDX-License-Identifier: Apache-2.0 */

#ifndef EDGE_DECIDE_H
#define EDGE_DECIDE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The link ---- */

#define ED_SMALLEST_REPLY_BUFFER 96

/* Time for the device to decide, and for 300 bytes on the wire. */
#define ED_RETRY_MS(baud) ((uint16_t)(20 + 3000000UL / (baud)))

/* How long a request without a deadline is tried. Change it with a compiler flag. */
#ifndef ED_PATIENCE_MS
#define ED_PATIENCE_MS 10000
#endif

typedef struct {
    /* Copies out as many of the bytes as fit at once, which may be none, and returns how many. */
    size_t (*write)(void *context, const char *bytes, size_t count);
    uint32_t (*clock_ms)(void *context); /* It may wrap. */
    void *context;
    char *request; /* 64 bytes, 1 for each of the menu's options, and each value's text + 1. */
    uint16_t request_size;
    char *reply; /* Menus are sent through it too; up to 262 bytes, more means fewer frames. */
    uint16_t reply_size;
    uint16_t retry_ms; /* On a half-duplex line it must cover a request and its reply. */
    bool half_duplex;
} ed_link;

/* `request` and `reply` are arrays. */
#define ED_LINK(write, clock, request, reply, baud) \
    { write, clock, NULL, request, sizeof request, reply, sizeof reply, ED_RETRY_MS(baud), false }
#define ED_HALF_DUPLEX_LINK(write, clock, request, reply, baud) \
    { write, clock, NULL, request, sizeof request, reply, sizeof reply, ED_RETRY_MS(baud), true }

/* ---- Menus ---- */

typedef struct {
    const char *key;
    const char *text;
} ed_entry;

#define ED_TYPE(type)            { "type", type }        /* "choice", "yesno" or "score" */
#define ED_INSTRUCTIONS(text)    { "instructions", text }
#define ED_MIN_CONFIDENCE(text)  { "min_confidence", text }
#define ED_STREAM(name)          { "stream", name }      /* for a model with memory */
#define ED_FACT(name)            { "fact", name }        /* takes one value */
#define ED_LIST(name)            { "list", name }        /* takes its length, then its items */
#define ED_MEMBER(name)          { "member", name }      /* of each item of the list before it */
#define ED_OPTION(id)            { "option", id }
#define ED_TEXT(text)            { "text", text }        /* these three follow their option */
#define ED_DESCRIPTION(text)     { "description", text }
#define ED_EXAMPLE(text)         { "example", text }
#define ED_OPTION_FACT(name)     { "option_fact", name } /* takes a value for each open option */

/* It and its entries must last as long as the client. */
typedef struct {
    const ed_entry *entries;
    uint32_t conversation; /* The one in which the device holds it, under `handle`. */
    uint16_t entry_count;
    uint8_t handle;
} ed_menu;

/* `entries` is an array. */
#define ED_MENU(entries) { entries, 0, sizeof entries / sizeof *entries, 0 }

/* ---- Outcomes ---- */

typedef enum {
    ED_IDLE,      /* No request is under way. */
    ED_WAITING,   /* Poll again. */
    ED_CHOICE,    /* Act on `choice`. */
    ED_ABSTAIN,   /* See `reason`. */
    ED_RECORDED,  /* The device has the answer of ed_tell or ed_record. */
    ED_TIMEOUT,   /* No reply in time. For ed_tell or ed_record, it may have been recorded. */
    ED_FORGOTTEN, /* The device restarted around ed_tell or ed_record, with the same doubt. */
    ED_REFUSED,   /* The device sent an error: see `reason` and `detail`. */
    ED_NO_ROOM,   /* A buffer is too small for this request. Nothing of it was sent. */
    ED_BAD_CALL,  /* The calls were out of order, or an argument out of range. */
    ED_BAD_REPLY  /* The device speaks another version, or counts other options. */
} ed_status;

#define ED_NO_OPTION (-1)

typedef struct {
    uint32_t conversation;
    uint32_t crc;
} ed_ticket;

/* Its texts lie in the reply buffer, and last until the next request is begun. */
typedef struct {
    int16_t choice;     /* An index in the whole menu, or ED_NO_OPTION unless ED_CHOICE. */
    int16_t best;       /* The most probable option, also for ED_ABSTAIN. For yes/no, 0 is yes. */
    uint8_t percent;    /* The probability of `best`. */
    bool untrained;     /* The model was not trained on `best`. */
    bool unused_facts;  /* The model does not read some of the facts. */
    int32_t score;      /* For a score, the expected level in hundredths. Otherwise -1. */
    const char *reason; /* Why it abstained, or the error's code. Otherwise "". */
    const char *detail; /* The first bad or blamed fact, or the error's message. "..." ends a cut one. */
    const char *shares; /* For ed_permille. */
    ed_ticket ticket;   /* For ed_tell. */
} ed_answer;

/* ---- The client. Its members are private. ---- */

typedef struct { /* The small members come first, where Thumb reaches them in less code. */
    uint8_t stage;
    uint8_t flight;
    unsigned verb : 2;
    unsigned wants_all : 1;
    unsigned resets : 1;
    unsigned lists_open : 1;
    unsigned has_deadline : 1;
    unsigned is_setup : 1;
    unsigned retries : 3;
    unsigned crc_digits : 4;
    const ed_link *link;
    ed_menu *menu;     /* Of the request. */
    ed_menu *defining; /* Being sent in parts. */
    uint32_t conversation;
    uint32_t expires;
    uint32_t crc;      /* Of the frame in flight. */
    uint32_t part_crc; /* Of the menu's part before it. */
    uint32_t reply_crc;
    uint16_t id;
    uint16_t options;
    uint16_t length;      /* Of the request so far. */
    uint16_t menu_offset; /* How much of `defining` the device has. */
    uint16_t at;          /* The next byte to write, and then to read. */
    uint16_t end;
    uint16_t sent_at;
    uint16_t frame_ms; /* The frame's own deadline, or 0. */
} ed_client;

/* The link must last as long as the client. */
void ed_init(ed_client *client, const ed_link *link);

/* ---- Requests. Each drops the one before it. A mistake comes out of ed_poll. ---- */

#define ED_NO_DEADLINE 0

typedef enum { ED_BY_RULE, ED_BY_OPERATOR, ED_BY_MODEL } ed_source;

void ed_begin(ed_client *client, ed_menu *menu);
/* A menu in the device's config, or with "" the model's trained question. */
void ed_begin_named(ed_client *client, const char *name, uint16_t options);

/* The values, in the menu's order. A menu with no facts takes one text. */
void ed_number(ed_client *client, int32_t value, uint8_t decimals); /* (620, 3) is 0.620 */
void ed_text(ed_client *client, const char *text);
void ed_omit(ed_client *client);   /* This fact does not apply now. */
void ed_failed(ed_client *client); /* Its sensor failed, so the model will abstain. */

void ed_close(ed_client *client, uint16_t option); /* Each is open unless closed. */
void ed_want_all(ed_client *client);               /* Every probability, for ed_permille. */
void ed_reset_stream(ed_client *client);           /* Its menu's stream begins here. */

/* Either sends what was begun. The deadline counts from this call. */
void ed_decide(ed_client *client, uint16_t deadline_ms);
void ed_record(ed_client *client, ed_source source, int16_t option, uint16_t deadline_ms);

/* These two are whole requests. ED_NO_OPTION reports that none of them was right. */
void ed_ask(ed_client *client, const char *situation, const char *const *options, uint16_t count,
            uint16_t deadline_ms);
void ed_tell(ed_client *client, ed_ticket ticket, ed_source source, int16_t option,
             uint16_t deadline_ms);

/* Drops the request under way, with no outcome. */
void ed_cancel(ed_client *client);
/* Call it after changing a menu's entries. It drops the request under way. */
void ed_menu_changed(ed_client *client, ed_menu *menu);

/* ---- The main loop ---- */

/* Whether a request awaits its outcome. Ask anew on every pass, and none would ever get one. */
static inline bool ed_busy(const ed_client *client)
{
    return client->stage != ED_IDLE;
}

void ed_feed(ed_client *client, uint8_t byte);
/* It gives each outcome once, and never a decision after its deadline. */
ed_status ed_poll(ed_client *client, ed_answer *answer);
/* An option's probability in thousandths, or -1 if it was closed or ed_want_all was not called. */
int16_t ed_permille(const ed_answer *answer, uint16_t option);

#ifdef __cplusplus
}
#endif

#endif
